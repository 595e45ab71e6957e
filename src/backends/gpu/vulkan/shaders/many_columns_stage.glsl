// How the matmul for many columns brings its operands to shared memory, which holds one step of the
// block's rows and columns. A pair of groups is fetched into registers a step ahead, and unpacked
// while the other pair is multiplied. So the products know little of formats.
//
// The includer defines kPatchRows, kPatchColumns, kPatchDepth and put_codes.

#include "column_block.glsl"
#include "weights.glsl"

layout(constant_id = 17) const bool kWide = false;
layout(constant_id = 18) const bool kHasExperts = false;
layout(constant_id = 19) const int kRowTeams = 1;
layout(constant_id = 20) const int kRowPatches = 1;  // for a team
layout(constant_id = 21) const int kTokenTeams = 1;
layout(constant_id = 22) const int kTokenPatches = 1;
layout(constant_id = 23) const bool kJoinsInIntegers = false;  // the halves of a group
layout(constant_id = 24) const bool kCompact = false;          // whether short code matters most

const int kBlockRows = kRowTeams * kRowPatches * kPatchRows;
const int kBlockTokens = kTokenTeams * kTokenPatches * kPatchColumns;
const int kTokenColumns = kWide ? 2 : 1;
const int kBlockColumns = kBlockTokens * kTokenColumns;

// Codes lie by rows and by columns, all the tokens' high bytes before their low ones. These count
// vectors of 16 bytes, and an odd stride avoids bank conflicts. Where a product covers a whole
// group, zeros between the group's halves let it take either alone. shared_bytes() has the total.
const bool kSpacesHalves = kHasHalfScales && kPatchDepth == 32;
const int kGroupVectors = kSpacesHalves ? 3 : 2;
const int kRowVectors = 4 * kGroupVectors + 1;
const int kColumnVectors = 9;
const int kColumnsAt = kBlockRows * kRowVectors;
// Then a group of ones, for the sums of a column's codes.
const int kOnesAt = kColumnsAt + kBlockColumns * kColumnVectors;
const int kCodeVectors = kOnesAt + (kHasHalfOffsets ? kGroupVectors : 0);

// Each group has these for each row. Then it has a scale for each token, and any scaled sums.
const int kScale = 0;
const int kOffset = 1;
const int kHalfScales = kHasOffset ? 2 : 1;
const int kHalfOffsets = 4;
const int kMostRowFactors = 6;
const int kRowFactors = (kHasOffset ? 2 : 1) * (kHasHalfScales ? 3 : 1);
const bool kHasScaledSums = kHasOffset && !kHasHalfOffsets;
const int kTokenFactors = kHasScaledSums ? 2 : 1;
const int kTokenFactorsAt = kRowFactors * kBlockRows;
// The padding keeps writes to two groups in different banks.
const int kGroupFactors = kTokenFactorsAt + kTokenFactors * kBlockTokens + 16;

// Where the device flushes subnormals, rows with a scale that could make one are marked.
const bool kFmaFlushes = kFmaIsFused && !kFmaKeepsSubnormals;
const bool kMarksRows = (kFmaFlushes || !kSumsKeepSubnormals) && kScaleIsExponent;
const int kMarksAt = 4 * kGroupFactors;

shared int factors[kMarksAt + (kMarksRows ? kBlockRows : 0)];

void put_codes(uint vector, uint word, uint codes);

struct Block {
  PartArgs part;
  int expert;
  int first_row;
  int first_token;  // in the input
  int tokens;       // that are in use from there on
  int first_step;
  int end_step;
} block;

// Whether it has anything to do.
bool find_block() {
  int row_block = int(gl_WorkGroupID.y);
  block.part = find_part(row_block, kBlockRows);
  block.first_row = row_block * kBlockRows;
  block.first_token = int(gl_WorkGroupID.x) * kBlockTokens;
  block.first_step = int(gl_WorkGroupID.z) * args.slice_steps;
  block.end_step = args.x.steps;
  if (args.slice_sums != 0) block.end_step = min(block.first_step + args.slice_steps, args.x.steps);
  if (kHasExperts) {
    const int places = kExpertColumns / kTokenColumns;
    const ivec4 group = ReadInt4s(args.blocks).at[block.first_token / places];
    block.expert = group.x;
    block.tokens = group.z - block.first_token % places;
  } else {
    block.expert = 0;
    block.tokens = row_count(args.rows) - block.first_token;
  }
  return block.tokens > 0;
}

// In a turn, a run of 32 invocations fetches a pair's codes for a tile of rows or of columns, or
// its floats for 16 tokens. Runs with no floats of their own repeat others', to spare a branch.
const int kInvocations = int(gl_WorkGroupSize.x);
const int kRuns = kInvocations / 32;
const int kRowTiles = kBlockRows / 16;
const int kColumnTiles = kBlockColumns / 8;
const int kFloatTiles = kBlockTokens / 16;
const int kWeightTurns = (kRowTiles + kRuns - 1) / kRuns;
const int kCodeTurns = (kColumnTiles + kRuns - 1) / kRuns;
const int kFloatTurns = (kFloatTiles + kRuns - 1) / kRuns;

// [turn][pair]
PairFields fetched_fields[kWeightTurns * 2];
PairCodes fetched_weights[kWeightTurns * 2];
uvec4 fetched_codes[kCodeTurns * 2];
ivec2 fetched_floats[kFloatTurns * 2];

// Compilers know that a subgroup's index is the same for all its lanes.
uint own_run() { return kSubgroupSize == 32 ? gl_SubgroupID : gl_LocalInvocationIndex / 32; }
uint own_lane() {
  return kSubgroupSize == 32 ? gl_SubgroupInvocationID : gl_LocalInvocationIndex % 32;
}
uint own_tile(int turn) { return own_run() + turn * kRuns; }
bool has_tile(int turn, int tiles) { return tiles % kRuns == 0 || own_tile(turn) < tiles; }
uint own_float_token(int turn) { return own_tile(turn) % kFloatTiles * 16 + own_lane() % 16; }

// In these two, tiles past the end repeat the last.
uint first_step_of(uint tile) {
  const uint tiles = block.part.tiles;
  return (block.expert * tiles + min(block.first_row / 16u + tile, tiles - 1)) * args.x.steps;
}
uint columns_offset(uint tile) {
  return min(tile, (block.tokens * kTokenColumns - 1) / 8u) * args.x.steps * kActivationStepBytes;
}

// Within a step, for group `which` of the first pair.
uint scale_offset(uint column, uint which) {
  return kActivationScalesAt + (column & 6) * 8 + which * 8 + column % 2 * 4;
}

void fetch_pair(uint step, int pair) {
  const uint lane = own_lane();
  [[unroll]] for (int turn = 0; turn < kWeightTurns; ++turn) {
    if (!has_tile(turn, kRowTiles)) continue;
    const uint own_step = first_step_of(own_tile(turn)) + step;
    const Address at = step_address(block.part.data, own_step);
    const Address block_scales = block_scales_address(block.part.block_scales, own_step);
    fetched_weights[2 * turn + pair] = load_codes(at, pair, lane / 4, lane % 4);
    fetched_fields[2 * turn + pair] = load_fields(at, block_scales, pair, lane / 4);
  }
  const Address columns = activation_step(args.x, block.first_token * kTokenColumns, int(step));
  [[unroll]] for (int turn = 0; turn < kCodeTurns; ++turn) {
    if (!has_tile(turn, kColumnTiles)) continue;
    const uint offset = columns_offset(own_tile(turn)) + 16 * lane;
    fetched_codes[2 * turn + pair] = ReadWord4s(columns + offset).at[32 * pair];
  }
  [[unroll]] for (int turn = 0; turn < kFloatTurns; ++turn) {
    const uint column = own_float_token(turn) * kTokenColumns;
    const uint offset = columns_offset(column / 8) + scale_offset(column, lane / 16);
    [[unroll]] for (int kind = 0; kind < kTokenFactors; ++kind) {
      const int at = kind * (kActivationSumsAt - kActivationScalesAt) / 4 + 16 * pair;
      fetched_floats[2 * turn + pair][kind] = ReadInts(columns + offset).at[at];
    }
  }
}

// The four quarters have the same fields, so each takes one row of one group.
void put_row_factors(PairFields fields, uint t, uint at) {
  const GroupFactors both = unpack_factors(fields, int(t % 2));
  const bool lower = t >= 2;
  at += t % 2 * kGroupFactors + t / 2 * 8;
  factors[at] = floatBitsToInt(lower ? both.scale.y : both.scale.x);
  if (kHasOffset)
    factors[at + kOffset * kBlockRows] = floatBitsToInt(lower ? both.offset.y : both.offset.x);
  if (!kHasHalfScales) return;
  const ivec4 halves = lower ? ivec4(both.half_scales.yw, both.half_offsets.yw)
                             : ivec4(both.half_scales.xz, both.half_offsets.xz);
  [[unroll]] for (int i = 0; i < (kHasOffset ? 4 : 2); ++i) {
    factors[at + (kHalfScales + i) * kBlockRows] =
        kJoinsInIntegers ? halves[i] : floatBitsToInt(to_float(halves[i]));
  }
}

void mark_rows(uint row, uvec4 codes, vec2 scales) {
  [[unroll]] for (int i = 0; i < 2; ++i) {
    if (bits_of(scales[i]) < kLeastSafeExponent - 1 << 23 && (codes[i] | codes[2 + i]) != 0)
      factors[kMarksAt + row + 8 * i] = 1;
  }
}

void put_pair(int pair) {
  const uint g = own_lane() / 4;
  const uint t = own_lane() % 4;
  [[unroll]] for (int turn = 0; turn < kWeightTurns; ++turn) {
    if (!has_tile(turn, kRowTiles)) continue;
    const PairFields fields = fetched_fields[2 * turn + pair];
    const PairCodes packed = fetched_weights[2 * turn + pair];
    const uint row = own_tile(turn) * 16 + g;
    [[unroll]] for (int which = 0; which < 2; ++which) {
      const uvec4 codes = unpack_codes(fields, packed, pair, which, t, args.tables);
      [[unroll]] for (int i = 0; i < 4; ++i) {
        const int in_row = (2 * pair + which) * kGroupVectors + i / 2 * (kGroupVectors - 1);
        put_codes(row * kRowVectors + (i % 2 * 8 * kRowVectors + in_row), t, codes[i]);
      }
      if (kMarksRows) mark_rows(row, codes, unpack_factors(fields, which).scale);
    }
    put_row_factors(fields, t, 2 * pair * kGroupFactors + row);
  }
  [[unroll]] for (int turn = 0; turn < kCodeTurns; ++turn) {
    if (!has_tile(turn, kColumnTiles)) continue;
    const uint column = own_tile(turn) * 8 + g;
    const uint at = (kWide ? column % 2 * kBlockTokens + column / 2 : column) * kColumnVectors;
    [[unroll]] for (int i = 0; i < 4; ++i) {
      put_codes(at + (kColumnsAt + 4 * pair + i), t, fetched_codes[2 * turn + pair][i]);
    }
  }
  [[unroll]] for (int turn = 0; turn < kFloatTurns; ++turn) {
    const uint at = own_lane() / 16 * kGroupFactors + own_float_token(turn);
    [[unroll]] for (int kind = 0; kind < kTokenFactors; ++kind) {
      factors[at + (2 * pair * kGroupFactors + kTokenFactorsAt + kind * kBlockTokens)] =
          fetched_floats[2 * turn + pair][kind];
    }
  }
}

// What no step overwrites.
void prepare_stage() {
  const uint own = gl_LocalInvocationIndex;
  if (kSpacesHalves) {
    for (uint i = own; i < kBlockRows * 16; i += kInvocations)
      put_codes(i / 16 * kRowVectors + i / 4 % 4 * kGroupVectors + 1, i % 4, 0);
  }
  if (kHasHalfOffsets && own < 4 * kGroupVectors)
    put_codes(kOnesAt + own / 4, own % 4, kSpacesHalves && own / 4 == 1 ? 0 : 0x01010101);
  if (kMarksRows) {
    for (uint row = own; row < kBlockRows; row += kInvocations) factors[kMarksAt + row] = 0;
    barrier();
  }
}
