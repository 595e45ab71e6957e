// The matmul for a few streams, by cooperative matrices. A team is a subgroup. It has a step on
// its way in registers, and passes a pair of groups at a time through its own shared memory.
#version 460
#extension GL_GOOGLE_include_directive : require
#define FIRST_MATRIX_CONSTANT 24
#include "matrices.glsl"

layout(local_size_x_id = 16) in;

#include "few_columns.glsl"

// A team's stage, in words; shared_bytes() has the total. Strides of an odd number of vectors avoid
// bank conflicts. Where a product covers a whole group, zeros between a column's halves let it take
// either alone.
const bool kSpacesHalves = kHasHalfScales && kMatrixDepth == 32;
const int kHalfWords = kSpacesHalves ? 8 : 4;
const int kGroupWords = kHalfWords + 4;
const int kRowWords = 20;
const int kColumnWords = 2 * kGroupWords + 4;
const int kColumnsAt = 16 * kRowWords;
// Factors are [kind][group][row or token].
const int kScale = 0;
const int kOffset = 1;  // a token's is its scaled sum, or else the sums of its two halves
const int kHalfScales = 2;
const int kHalfOffsets = 4;
const int kRowFactorsAt = kColumnsAt + kTokens * kColumnWords;
const int kTokenFactorsAt = kRowFactorsAt + 6 * 2 * 16;
const int kStageWords = kTokenFactorsAt + 3 * 2 * kTokens;

shared int stages[gl_WorkGroupSize.x / kSubgroupSize * kStageWords];

// Packed operands have 32 lanes, which a smaller subgroup takes in turns.
const int kTurns = (31 + kSubgroupSize) / kSubgroupSize;
const int kPairs = 2;  // in a step
const int kColumnTiles = kTokens / 8;
const int kRowPatches = 16 / kMatrixRows;
const int kPatches = kRowPatches * kTokens / kMatrixColumns;
const int kElements = kMatrixRows * kMatrixColumns / kSubgroupSize;

// [turn][pair], and [tile][turn][pair]
PairFields fetched_fields[kTurns * kPairs];
PairCodes fetched_weights[kTurns * kPairs];
uvec4 fetched_codes[kColumnTiles * kTurns * kPairs];
int fetched_factors[kColumnTiles * kTurns * kPairs];
uint codes_at[kColumnTiles * kTurns];  // this and the next count bytes of the input
uint factor_at[kColumnTiles * kTurns];
uvec2 block_scales[kTurns];  // the first pair's, which serve both

// [patch][element]
float acc[kPatches * kElements];
float totals[kPatches * kElements];

// Only software has subgroups that need turns, and it takes long to compile what is unrolled.
#define EACH(i, count, statement)                            \
  if (kTurns == 1) {                                         \
    [[unroll]] for (int i = 0; i < count; ++i) statement;    \
  } else {                                                   \
    [[dont_unroll]] for (int i = 0; i < count; ++i) statement; \
  }

Run run;

uint lane_of(int turn) { return (gl_SubgroupInvocationID + turn * kSubgroupSize) % 32; }
uint stage_at(uint word) { return gl_SubgroupID * kStageWords + word; }
uint row_factor_at(int kind, uint which) {
  return stage_at(kRowFactorsAt + (2 * kind + which) * 16);
}
uint token_factor_at(int kind, uint which) {
  return stage_at(kTokenFactorsAt + (2 * kind + which) * kTokens);
}

// Lavapipe would take the barrier for one of the workgroup's, and its lanes run together anyway.
void await_team() {
  if (kTurns > 1) {
    memoryBarrier(gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
  } else {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                   gl_SemanticsAcquireRelease);
  }
}

void fetch(uint step, int pair, int turn) {
  const uint g = lane_of(turn) / 4;
  const uint t = lane_of(turn) % 4;
  const Address at = step_address(run.data, step);
  fetched_weights[turn * kPairs + pair] = load_codes(at, pair, g, t);
  fetched_fields[turn * kPairs + pair] =
      load_fields(at, block_scales_address(run.block_scales, step), pair, g);
  [[unroll]] for (int tile = 0; tile < kColumnTiles; ++tile) {
    const int own = tile * kTurns + turn;
    const Address x = args.x.data + (codes_at[own] + step * kActivationStepBytes);
    const Address factor = args.x.data + (factor_at[own] + step * kActivationStepBytes);
    fetched_codes[own * kPairs + pair] = ReadWord4s(x).at[32 * pair];
    fetched_factors[own * kPairs + pair] = ReadInts(factor).at[16 * pair];
  }
}

// A quarter of a column takes a scale or a scaled sum, of one of the two groups.
void find_column(int own) {
  const uint t = lane_of(own % kTurns) % 4;
  const uint column = input_column(0, own / kTurns * 8 + int(lane_of(own % kTurns)) / 4);
  const uint tile = column / 8 * args.x.steps * kActivationStepBytes;
  codes_at[own] = tile + column % 8 * 64 + t * 16;
  factor_at[own] = tile + (t < 2 ? kActivationScalesAt : kActivationSumsAt) + (column & 6) * 8 +
                   t % 2 * 8 + column % 2 * 4;
}

// The four quarters have the same fields, so each takes one row of one group.
void put_row_factors(PairFields fields, uint g, uint t) {
  const GroupFactors both = unpack_factors(fields, int(t % 2));
  const bool lower = t >= 2;
  const uint at = row_factor_at(kScale, t % 2) + t / 2 * 8 + g;
  stages[at] = floatBitsToInt(lower ? both.scale.y : both.scale.x);
  if (kHasOffset) stages[at + 32 * kOffset] = floatBitsToInt(lower ? both.offset.y : both.offset.x);
  const ivec4 halves = lower ? ivec4(both.half_scales.yw, both.half_offsets.yw)
                             : ivec4(both.half_scales.xz, both.half_offsets.xz);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (i < 2 ? kHasHalfScales : kHasHalfOffsets) stages[at + 32 * (kHalfScales + i)] = halves[i];
  }
}

void put_column(uvec4 codes, int factor, uint token, uint t) {
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const uint word = kColumnsAt + i / 2 * kGroupWords + i % 2 * kHalfWords;
    stages[stage_at(token * kColumnWords + t) + word] = int(codes[i]);
  }
  if (!kHasHalfOffsets || t < 2) stages[token_factor_at(kScale, t) + token] = factor;
  if (!kHasHalfOffsets) return;
  ivec4 sums;
  [[unroll]] for (int i = 0; i < 4; ++i)
    sums[i] = sum_across(dot_bytes(0x01010101, codes[i], 0), 4);
  stages[token_factor_at(kOffset, t % 2 * 2 + t / 2) + token] = sums[t];
}

void put(int pair, int turn) {
  const uint g = lane_of(turn) / 4;
  const uint t = lane_of(turn) % 4;
  PairFields fields = fetched_fields[turn * kPairs + pair];
  if (pair == 0) block_scales[turn] = fields.block_scales;
  fields.block_scales = block_scales[turn];
  [[unroll]] for (int which = 0; which < 2; ++which) {
    const uvec4 codes = unpack_codes(fields, fetched_weights[turn * kPairs + pair], pair,
                                     which, t, args.tables);
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const uint word = i % 2 * 8 * kRowWords + which * 8 + i / 2 * 4;
      stages[stage_at(g * kRowWords + t) + word] = int(codes[i]);
    }
  }
  put_row_factors(fields, g, t);
  [[unroll]] for (int tile = 0; tile < kColumnTiles; ++tile) {
    const int own = (tile * kTurns + turn) * kPairs + pair;
    put_column(fetched_codes[own], fetched_factors[own], 8 * tile + g, t);
  }
}

// Over `words` of a group's rows, from `row_word` and `column_word` on.
Sums multiply(uint row_word, uint column_word, int words) {
  Sums sums = Sums(0);
  [[unroll]] for (int word = 0; word < words; word += kMatrixDepth / 4) {
    RowBytes rows;
    ColumnBytes inputs;
    LOAD_ROWS(rows, stages, stage_at(row_word + word), kRowWords);
    LOAD_COLUMNS(inputs, stages, stage_at(column_word + word), kColumnWords);
    sums = coopMatMulAdd(rows, inputs, sums);
  }
  return sums;
}

Sums row_factors(int kind, int which, int row) {
  Sums words;
  LOAD_ROW_WORDS(words, stages, row_factor_at(kind, which) + row);
  return words;
}

Sums token_factors(int kind, int which, int token) {
  Sums words;
  LOAD_COLUMN_WORDS(words, stages, token_factor_at(kind, which) + token);
  return words;
}

void add_group(int which, int own_patch) {
  const int row = own_patch % kRowPatches * kMatrixRows;
  const int token = own_patch / kRowPatches * kMatrixColumns;
  const uint rows = row * kRowWords + 8 * which;
  const uint inputs = kColumnsAt + token * kColumnWords + which * kGroupWords;
  Sums sums = multiply(rows, inputs, kHasHalfScales ? 4 : 8);
  if (kHasHalfScales) {
    sums = sums * row_factors(kHalfScales, which, row) +
           multiply(rows + (kSpacesHalves ? 0 : 4), inputs + 4, 4) *
               row_factors(kHalfScales + 1, which, row);
  }
  const Sums weight_scales = row_factors(kScale, which, row);
  const Sums scales = token_factors(kScale, which, token);
  Sums offsets = weight_scales;
  Sums inputs_sums = scales;
  if (kHasOffset) {
    offsets = row_factors(kOffset, which, row);
    inputs_sums = token_factors(kOffset, which, token);
  }
  if (kHasHalfOffsets) {
    const Sums second_half = token_factors(kOffset + 1, which, token);
    inputs_sums = inputs_sums * row_factors(kHalfOffsets, which, row) +
                  second_half * row_factors(kHalfOffsets + 1, which, row);
  }
  [[unroll]] for (int i = 0; i < kElements; ++i) {
    const float scale = intBitsToFloat(scales[i]);
    const float offset = intBitsToFloat(offsets[i]);
    float sum = add_term(scale_sum(to_float(sums[i]), intBitsToFloat(weight_scales[i])), scale,
                         acc[own_patch * kElements + i]);
    if (kHasHalfOffsets) {
      sum = fused_normal(times_normal(to_float(inputs_sums[i]), offset), scale, sum);
    } else if (kHasOffset) {
      sum = fused_normal(offset, intBitsToFloat(inputs_sums[i]), sum);
    }
    acc[own_patch * kElements + i] = sum;
  }
}

void take_pair(int step, int pair) {
  await_team();
  EACH(turn, kTurns, put(pair, turn))
  // Fetching the last step again costs less than a branch.
  EACH(turn, kTurns, fetch(step + 1 < run.end ? step + 1 : step, pair, turn))
  await_team();
  EACH(i, 2 * kPatches, add_group(i / kPatches, i % kPatches))
}

void end_slice(int unit) {
  [[unroll]] for (int own_patch = 0; own_patch < kPatches; ++own_patch) {
    Sums sums;
    [[unroll]] for (int i = 0; i < kElements; ++i) {
      const int at = own_patch * kElements + i;
      totals[at] = kWholeRows ? add_slice(totals[at], acc[at]) : acc[at];
      sums[i] = floatBitsToInt(totals[at]);
      acc[at] = 0;
    }
    coopMatStore(sums, unit_sums,
                 sums_at(unit, own_patch / kRowPatches * kMatrixColumns) +
                     own_patch % kRowPatches * kMatrixRows,
                 16, gl_CooperativeMatrixLayoutColumnMajor);
  }
}

void main() {
  if (!find_tokens()) return;
  run = find_run(int(gl_SubgroupID));
  [[unroll]] for (int i = 0; i < kColumnTiles * kTurns; ++i) find_column(i);
  [[unroll]] for (int i = 0; i < kPatches * kElements; ++i) acc[i] = totals[i] = 0;
  if (kSpacesHalves) {
    for (uint i = gl_SubgroupInvocationID; i < 8 * kTokens; i += kSubgroupSize)
      stages[stage_at(kColumnsAt + i / 8 * kColumnWords + i / 4 % 2 * kGroupWords + 4 + i % 4)] = 0;
  }
  if (run.start < run.end) EACH(i, kPairs * kTurns, fetch(run.start, i % kPairs, i / kPairs))
  [[dont_unroll]] for (int step = run.start; step < run.end; ++step) {
    if (kTurns == 1) {
      // NVIDIA's driver unrolls no loop that has a barrier.
      take_pair(step, 0);
      take_pair(step, 1);
    } else {
      [[dont_unroll]] for (int pair = 0; pair < kPairs; ++pair) take_pair(step, pair);
    }
    if (step + 1 >= run.slice_end) {
      end_slice(run.unit);
      next_slice(run);
    }
  }
  finish();
}
