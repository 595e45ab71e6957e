// quantize_long_row, with the op before it. A workgroup goes up a row in turns for its largest
// element, and then down again. It holds the last turn, and computes any others twice. A norm has
// one turn, and kSquareLanes invocations.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

#include "long_block.glsl"
#include "float_chains.glsl"
#include "optional_items.glsl"
#include "square_lanes.glsl"

ARGUMENTS(QuantizeLongArgs);

layout(constant_id = 3) const int kSource = kCopiedRow;
layout(constant_id = 4) const int kActivation = kSilu;
layout(constant_id = 5) const bool kWhole = true;  // whether the width is a multiple of 4

const bool kNormalizes = kSource >= kNormalizedRow;
const bool kHoldsGains = kFours <= 4;  // while registers are to spare
const int kSharedBlocks = 32;

shared float shared_blocks[kNormalizes ? kSharedBlocks * kLongBlock : 1];
// The magnitude bits of the largest element, and of q16's largest block_squares.
shared uint row_largest[2];

int row;
int block;

int place(int four) { return block * kLongBlock + in_block(four); }

vec4 four_of(Address rows, int which, int four) {
  const int at = place(four) < args.width ? place(four) : 0;
  return load_four(row_at(rows, which, args.width), at, args.width, kWhole);
}

void store_fours(Address rows, vec4 x[kFours]) {
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    if (rows != 0 && place(i) < args.width)
      Float4s(row_at(rows, row, args.width)).at[place(i) >> 2] = x[i];
  }
}

void mix_experts(out vec4 mixed[kFours]) {
  const int kBatch = 16 / kFours;
  ReadFloats weights = ReadFloats(row_at(args.routes, 2 * row + 1, args.chosen));
  [[unroll]] for (int i = 0; i < kFours; ++i) mixed[i] = vec4(0);
  for (int first = 0; kFmaIsFused && first < args.chosen; first += kBatch) {
    vec4 products[kBatch * kFours];
    float shares[kBatch];
    [[unroll]] for (int i = 0; i < kBatch * kFours; ++i) {
      const int slot = min(first + i / kFours, args.chosen - 1);
      products[i] = four_of(args.b, row * args.chosen + slot, i % kFours);
      shares[i / kFours] = weights.at[slot];
    }
    [[unroll]] for (int i = 0; i < kBatch * kFours; ++i) {
      note_factor(shares[i / kFours]);
      note_factors(products[i]);
      const vec4 sum = native_fma(vec4(shares[i / kFours]), products[i], mixed[i % kFours]);
      if (first + i / kFours < args.chosen) mixed[i % kFours] = sum;
    }
  }
  if (!own_chains_are_exact()) {
    [[dont_unroll]] for (int four = 0; four < kFours; ++four) {
      vec4 sum = vec4(0);
      [[dont_unroll]] for (int slot = 0; slot < args.chosen; ++slot)
        sum = fused(vec4(weights.at[slot]), four_of(args.b, row * args.chosen + slot, four), sum);
      [[unroll]] for (int i = 1; i < kFours; ++i) mixed[i - 1] = mixed[i];
      mixed[kFours - 1] = sum;
    }
  }
  store_fours(args.mixed, mixed);
}

// Of shared_blocks, from the row's element `first`. A square that is not subnormal needs no guard.
float add_lane_squares(float before, int first) {
  const int count = min(args.width - first, kSharedBlocks * kLongBlock);
  float squares = before;
  uint least = first == 0 ? ~0u : 2u * bits_of(before) - 1u;
  [[unroll]] for (int i = 0; i < kSharedBlocks * kLongBlock; i += kSquareLanes) {
    const float x = i + own_index() < count ? shared_blocks[i + own_index()] : 0.0;
    least = min(least, 2u * bits_of(x) - 1u);
    squares = native_fma(x, x, squares);
  }
  if (kFmaIsFused && (kFmaKeepsSubnormals || least >= 2u * bits_of(TWO_TO(-62)))) return squares;
  squares = before;
  [[dont_unroll]] for (int i = own_index(); i < count; i += kSquareLanes)
    squares = fused(shared_blocks[i], shared_blocks[i], squares);
  return squares;
}

float row_squares() {
  float squares = 0;
  for (int first = 0; first < args.to.steps; first += kSharedBlocks) {
    if (first > 0) barrier();
    if (block >= first && block < first + kSharedBlocks) {
      [[unroll]] for (int i = 0; i < 4 * kFours; ++i)
        shared_blocks[(block - first) * kLongBlock + in_block(i / 4) + i % 4] = own[i / 4][i % 4];
    }
    barrier();
    squares = add_lane_squares(squares, first * kLongBlock);
  }
  return sum_square_lanes(squares);
}

void compute_block() {
  vec4 second[kFours];
  vec4 gains[kFours];
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    own[i] = four_of(args.a, row, i);
    if (kSource == kActivatedRow || kSource == kNormalizedRow)
      second[i] = four_of(args.b != 0 ? args.b : args.a, row, i);
    if (kNormalizes && kHoldsGains) gains[i] = four_of(args.gain, 0, i);
  }
  if (kSource == kMixedRow) mix_experts(second);
  if (kNormalizes) {
    if (args.b != 0) {
      [[unroll]] for (int i = 0; i < kFours; ++i) own[i] = plus(own[i], second[i]);
      store_fours(args.sum, own);
    }
    const vec4 factor = vec4(rms_factor(row_squares(), args.width, args.epsilon));
    if (kHoldsGains) {
      [[unroll]] for (int i = 0; i < kFours; ++i) own[i] = times(times(own[i], factor), gains[i]);
    } else {
      // Unrolled, all the gains would be loaded at once.
      [[dont_unroll]] for (int four = 0; four < kFours; ++four) {
        const vec4 scaled = times(times(own[0], factor), four_of(args.gain, 0, four));
        [[unroll]] for (int i = 1; i < kFours; ++i) own[i - 1] = own[i];
        own[kFours - 1] = scaled;
      }
    }
  }
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    if (kSource == kActivatedRow && place(i) < args.width)
      own[i] = activate(kActivation, own[i], args.b != 0 ? second[i] : vec4(1), args.limit);
    if (place(i) >= args.width) own[i] = vec4(0);
  }
  if (kSource != kCopiedRow) store_fours(args.floats, own);
  if (!kWide) {
    apply_signs(SIGNS_OF(args.to));
    apply_hadamard();
  }
}

void note_largest() {
  uvec4 largest = uvec4(0);
  [[unroll]] for (int i = 0; i < kFours; ++i) largest = max(largest, magnitude_bits(own[i]));
  const uint element = subgroupMax(max(max(largest.x, largest.y), max(largest.z, largest.w)));
  const uint squares = kWide ? subgroupMax(magnitude_bits(block_squares())) : 0u;
  if (subgroupElect()) {
    atomicMax(row_largest[0], element);
    if (kWide) atomicMax(row_largest[1], squares);
  }
}

// A root is at least 2^-75.
Quantizer row_quantizer() {
  if (!kWide) return quantizer_for(row_largest[0], kInt8Bound);
  const float by_norm =
      times_normal(root(float_from_bits(row_largest[1])), kInt16Bound / kBlockNorm);
  return quantizer_for(max(magnitude_bits(by_norm), row_largest[0]), kInt16Bound);
}

void store_codes(Quantizer quantizer) {
  uvec2 bytes[kFours];  // high, and low
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const ivec4 codes = ivec4(code_by(quantizer, own[i].x), code_by(quantizer, own[i].y),
                              code_by(quantizer, own[i].z), code_by(quantizer, own[i].w));
    bytes[i] = uvec2(low_bytes_of(codes + 128 >> 8), low_bytes_of(codes));
  }
  Words step = Words(step_of(args.to.codes, args.to.lines, block));
  for (int copy = 0; copy < args.copies; ++copy) {
    const int to = item_or(args.places, row * args.copies + copy, row, args.rows);
    if (place(0) == 0) Floats(args.to.scales).at[to] = quantizer.scale;
    [[unroll]] for (int i = 0; i < kFours; ++i) {
      if (kWide) step.at[word_in_step(2 * to, in_block(i))] = bytes[i].x;
      step.at[word_in_step(kWide ? 2 * to + 1 : to, in_block(i))] = bytes[i].y;
    }
  }
}

void main() {
  if (own_index() < 2) row_largest[own_index()] = 0u;
  barrier();
  // A step has a first row, which need not wait for the count.
  const int count = row_count(args.rows);
  if (gl_WorkGroupID.y > 0 && gl_WorkGroupID.y >= count) return;
  row = int(gl_WorkGroupID.y) * args.pieces + int(gl_WorkGroupID.x);
  const int last = kNormalizes ? 0 : (args.to.steps - 1) / kTurnBlocks;
  [[dont_unroll]] for (int visit = 0; visit <= 2 * last; ++visit) {
    block = own_block(last - abs(last - visit));
    compute_block();
    if (visit <= last) note_largest();
    if (visit == last) barrier();
    if (visit >= last && block < args.to.steps && count > 0) store_codes(row_quantizer());
  }
}
