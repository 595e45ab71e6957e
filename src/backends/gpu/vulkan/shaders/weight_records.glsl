// The unpacker of codebook formats: see formats/codebook_record.h. Part of weights.glsl.

const int kIndexWords = kEntryWeights == 4 ? 2 : 1;
const int kHighBitsAt = (kHasHalfScales ? 2 : 1) * kSubScaleBits;
const int kSharedSignsAt = kHighBitsAt + 4 * kIndexWords * kIndexHighBits;

void load_records(Address step, uint pair, uint g, inout PairFields fields) {
  [[unroll]] for (int i = 0; i < 3; ++i) {
    if (256 * i < kFieldsAt) fields.record_words[i] = ReadWord4s(step + 256 * i).at[2 * g + pair];
    fields.record_bytes[i] = 0;
    if (kFieldsAt + 64 * i < kStepBytes)
      fields.record_bytes[i] = ReadWords(step + uint(kFieldsAt + 64 * i)).at[2 * g + pair];
  }
}

struct Record {
  uvec2 low_bytes;  // of the indices, for each half
  uint extras;
  uint signs;
};

// `which` is 2 * the group in the pair, plus 1 for row g + 8.
Record read_record(PairFields fields, int which) {
  Record record;
  record.low_bytes =
      uvec2(fields.record_words[0][which], fields.record_words[kIndexWords - 1][which]);
  record.extras = 0;
  [[unroll]] for (int i = 0; i < 3; ++i)
    record.extras |= (fields.record_bytes[i] >> 8 * which & 255) << 8 * i + kRidingBits;
  const uint shared_signs = record.extras >> kSharedSignsAt;
  record.signs = kSharedSigns == 1   ? 0 - shared_signs
                 : kSharedSigns == 4 ? (shared_signs & 5 | (shared_signs & 10) << 15) * 0x3333
                                     : fields.record_words[kIndexWords][which];
  if (kRidingBits > 0) {
    uint parities = record.signs ^ record.signs >> 1;
    parities ^= parities >> 4;
    parities = (parities ^ parities >> 8) & 0x00050005;
    record.signs ^= parities;
    record.extras |= (parities | parities >> 15) & 15;
  }
  return record;
}

// For each four weights of each entry, the table has their codes with plus signs and with minus.
uint unpack_part(Record record, int half_index, uint t, Address table) {
  const uint entry = (4 * half_index + t) >> 2 - kIndexWords;
  const uint high = record.extras >> kHighBitsAt + entry * kIndexHighBits;
  const uint index = record.low_bytes[half_index] >> entry % 4 * 8 & 255 |
                     (high & (1u << kIndexHighBits) - 1) << 8;
  const uvec2 both = ReadWord2s(table).at[kEntryWeights == 4 ? index : 2 * index + t % 2];
  // From a bit in each nibble, whose middle two have traded places, to a mask of bytes.
  const uint signs = record.signs >> 16 * half_index + t & 0x1111;
  const uint negative = ((signs | signs << 12) & 0x01010101) * 255;
  return both.x & ~negative | both.y & negative;
}

uvec4 unpack_records(PairFields fields, int which, uint t, Address table) {
  const Record upper = read_record(fields, 2 * which);
  const Record lower = read_record(fields, 2 * which + 1);
  return uvec4(unpack_part(upper, 0, t, table), unpack_part(lower, 0, t, table),
               unpack_part(upper, 1, t, table), unpack_part(lower, 1, t, table));
}

GroupFactors record_factors(PairFields fields, int which) {
  const uvec2 extras =
      uvec2(read_record(fields, 2 * which).extras, read_record(fields, 2 * which + 1).extras);
  GroupFactors factors;
  factors.half_scales =
      ivec4(uvec4(extras, extras >> kSubScaleBits) & (1u << kSubScaleBits) - 1) * 2 + 1;
  factors.scale =
      times_normal(halves_to_f32(fields.block_scales.x), vec2(float_from_bits(kUnitBits)));
  if (!kHasHalfScales) {
    factors.scale = times_normal(
        factors.scale, vec2(to_float(factors.half_scales.x), to_float(factors.half_scales.y)));
  }
  return factors;
}
