// The unpacker of formats whose codes lie in bit planes. Part of weights.glsl.

const int kRowPairBytes = 8 * kFieldBytes / kFieldGroups;

uvec2 load_field_set(Address set, uint pair, uint g) {
  if (kRowPairBytes == 16) return ReadWord2s(set + 16 * g).at[pair];
  return uvec2(ReadWords(set + kRowPairBytes * g).at[kRowPairBytes == 8 ? pair : 0]);
}

void load_plane_fields(Address step, uint pair, uint g, inout PairFields fields) {
  fields.first = load_field_set(step + uint(kFieldsAt), pair, g);
  if (kHasOffset && !kHasBlockScales)
    fields.second = load_field_set(step + uint(kFieldsAt + 8 * kRowPairBytes), pair, g);
}

// Of lane `lane` + `further`. Compilers put a constant `further` in the instruction.
void load_planes(Address step, uint pair, uint lane, uint further, inout PairCodes codes) {
  const Address high = step + 16 * lane + (kBits == 8 ? 1024 : kBits < 4 ? 0 : 512) * pair;
  codes.high = ReadWord4s(high).at[further];
  if (kBits == 8) codes.low = ReadWord4s(high).at[32 + further];
  if (kBits == 6) codes.low = ReadWord4s(step + 16 * lane).at[64 + further];
  if (kBits % 2 != 0) codes.low = ReadWord2s(step + 8 * lane).at[kBits / 2 * 64 + further].xxyy;
}

// Of each byte, `count` bits move from `from` to `to`, and the rest are cleared.
uvec4 moved_bits(uvec4 bytes, int from, int to, int count) {
  const uvec4 moved = from < to ? bytes << to - from : bytes >> from - to;
  return moved & ((1u << count) - 1) * 0x01010101u << to;
}

// The table has two levels for each two nibbles.
uint look_up_levels(uint nibbles, Address table) {
  return ReadWords(table).at[nibbles & 255] | ReadWords(table).at[nibbles >> 8 & 255] << 16;
}

uvec4 unpack_planes(PairCodes codes, uint pair, int which, Address table) {
  if (kBits == 8) return which == 0 ? codes.high : codes.low;
  if (kHasLevels) {
    const uvec4 nibbles = codes.high >> 16 * which;
    return uvec4(look_up_levels(nibbles.x, table), look_up_levels(nibbles.y, table),
                 look_up_levels(nibbles.z, table), look_up_levels(nibbles.w, table));
  }
  uvec4 bytes = kBits >= 4 ? moved_bits(codes.high, 4 - 4 * which, kShift + kBits - 4, 4)
                           : moved_bits(codes.high >> 4 * pair, 2 * which, kShift + kBits - 2, 2);
  if (kBits == 6) bytes |= moved_bits(codes.low >> 4 * pair, 2 * which, kShift, 2);
  if (kBits % 2 != 0)
    bytes |= moved_bits(codes.low >> uvec4(0, 4, 0, 4) + 2 * pair, which, kShift, 1);
  return bytes;
}

GroupFactors plane_factors(PairFields fields, int which) {
  // Row g's bytes, and then row g + 8's.
  const uint word = kFieldBytes == 1 ? fields.first.x >> 16 * which : fields.first[which];
  const int unbiased = int(word ^ 0x80808080u);
  const ivec4 bytes = ivec4(bitfieldExtract(unbiased, 0, 8), bitfieldExtract(unbiased, 8, 8),
                            bitfieldExtract(unbiased, 16, 8), unbiased >> 24);
  GroupFactors factors;
  if (kScaleIsExponent) {
    const ivec2 exponents = ivec2(word & 255, word >> 8 & 255);
    factors.scale = intBitsToFloat(max(exponents - 1 << 23, exponents + 1 << 21));
    return factors;
  }
  factors.scale = halves_to_f32(kHasBlockScales ? fields.block_scales.x : word);
  if (kUnitBits != 0x3f800000u)
    factors.scale = times_normal(factors.scale, vec2(float_from_bits(kUnitBits)));
  if (kHasOffset)
    factors.offset = halves_to_f32(kHasBlockScales ? fields.block_scales.y : fields.second[which]);
  if (kSubScaleWeights == 32) {
    const vec2 subs = vec2(to_float(bytes.x), to_float(kFieldBytes == 1 ? bytes.y : bytes.z));
    factors.scale = times_normal(factors.scale, subs);
    if (kHasOffset)
      factors.offset = times_normal(factors.offset, vec2(to_float(bytes.y), to_float(bytes.w)));
  }
  factors.half_scales = kHasOffset ? bytes.xzyw & 15 : bytes.xzyw;
  factors.half_offsets = bytes.xzyw >> 4 & 15;
  return factors;
}
