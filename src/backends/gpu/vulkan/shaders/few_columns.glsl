// What the matmuls for few columns share: which work is a workgroup's, and how it ends.
//
// A workgroup takes a few tokens and kStrips strips. A strip is a tile of one expert, and a unit is
// one slice of a strip. To gate, the strips are the gates and ups of one group. To mix, they are
// the same tile of each expert that a row chose.

#include "quantized_rows.glsl"
#include "weights.glsl"

#include "few_columns_args.h"
ARGUMENTS(FewColumnsArgs);

layout(constant_id = 17) const bool kWide = false;
layout(constant_id = 18) const int kTokens = 1;  // the most
layout(constant_id = 19) const int kStrips = 1;
layout(constant_id = 20) const int kUnits = 8;  // the most
layout(constant_id = 21) const int kSource = kPlainTokens;
layout(constant_id = 22) const int kEnding = kOnlyStores;
layout(constant_id = 23) const int kActivation = kSilu;

const int kInvocations = int(gl_WorkGroupSize.x);

// [unit][token][row % 8], for rows g and g + 8. Unit u is slice u / kStrips of strip u % kStrips.
shared vec2 unit_sums[kUnits * kTokens * 8];
shared int grouped_pairs[kTokens];
shared int grouped_inputs[kTokens];

int first_token;  // or row, to mix
int token_count;
int grouped_expert;

// Whether the workgroup has any. The first row of a bucket is always real.
bool find_tokens() {
  const int run = int(gl_WorkGroupID.x);
  if (kSource != kGroupedPairs) {
    first_token = run * kTokens;
    const int per_row = kSource == kLonePairs && kEnding != kMixes ? args.chosen : 1;
    token_count = kTokens == 1 ? 1 : min(kTokens, row_count(args.rows) - first_token);
    if (first_token < per_row) return true;
    return first_token < row_count(args.rows) * per_row;
  }
  const ivec4 block = ReadInt4s(args.blocks).at[run / args.block_runs];
  const int skipped = run % args.block_runs * kTokens;
  grouped_expert = block.x;
  token_count = min(kTokens, block.z - skipped);
  if (token_count <= 0) return false;
  if (own_index() < kTokens) {
    const int place = block.y + skipped + min(own_index(), token_count - 1);
    const int pair = ReadInts(args.pairs).at[place];
    grouped_pairs[own_index()] = pair;
    grouped_inputs[own_index()] = args.in_places != 0 ? place : pair / args.pairs_per_input;
  }
  barrier();
  return true;
}

// With experts, a pair.
int output_row(int strip, int token) {
  if (kSource == kGroupedPairs) return grouped_pairs[token];
  return kEnding == kMixes ? first_token * kStrips + strip : first_token + token;
}

// The first of a wide token's two.
int input_column(int strip, int token) {
  int row = kSource == kGroupedPairs ? grouped_inputs[token] : output_row(strip, token);
  if (kSource == kLonePairs) row /= args.pairs_per_input;
  return kWide ? 2 * row : row;
}

struct Strip {
  FewPart part;
  int tile;  // in the part's expert; past its last for a strip that does not exist
  int expert;
};

Strip find_strip(int strip) {
  const int block = int(gl_WorkGroupID.y);
  Strip found;
  found.tile = kEnding == kMixes ? block : block * kStrips + strip;
  if (kEnding == kGates && args.interleaved == 0)
    found.tile = 2 * block + (strip & 1) + (strip >> 1) * (args.tiles >> 1);
  found.part = args.parts[0];
  [[unroll]] for (int i = 1; i < 3; ++i) {
    if (found.tile >= found.part.tiles && args.parts[i].tiles > 0) {
      found.tile -= found.part.tiles;
      found.part = args.parts[i];
    }
  }
  found.expert = kSource == kGroupedPairs ? grouped_expert : 0;
  if (kSource == kLonePairs) {
    const int pair = output_row(strip, 0);
    const int row = kEnding == kMixes ? first_token : pair / args.chosen;
    found.expert = int(ReadFloats(args.routes).at[pair + row * args.chosen]);
  }
  return found;
}

// Counted from the start of the part. A strip that does not exist repeats the last.
uint first_step_of(Strip strip) {
  return (strip.expert * strip.part.tiles + min(strip.tile, strip.part.tiles - 1)) * args.x.steps;
}

int sums_at(int unit, int token) { return (unit * kTokens + token) * 8; }

// Once finish_products has left them in the first slice's place. `row` counts through the strips.
float product(int token, int row) {
  return unit_sums[sums_at(row >> 4, token) + (row & 7)][row >> 3 & 1];
}

void finish_products() {
  for (int i = own_index(); i < token_count * kStrips * 8; i += kInvocations) {
    const int g = i & 7;
    const int strip = (i >> 3) % kStrips;
    const int token = (i >> 3) / kStrips;
    vec2 totals = vec2(0);
    for (int slice = 0; slice < args.slices; ++slice) {
      const vec2 sums = unit_sums[sums_at(slice * kStrips + strip, token) + g];
      totals = vec2(add_slice(totals.x, sums.x), add_slice(totals.y, sums.y));
    }
    const Strip own = find_strip(strip);
    const Address to = row_at(own.part.to, output_row(strip, token), own.part.rows);
    [[unroll]] for (int lower = 0; lower < 2; ++lower) {
      const int row = 16 * own.tile + 8 * lower + g;
      if (row >= own.part.rows) continue;
      if (own.part.bias != 0) {
        totals[lower] =
            plus(totals[lower], ReadFloats(own.part.bias).at[own.expert * own.part.rows + row]);
      }
      if (own.part.to != 0) Floats(to).at[row] = totals[lower];
    }
    if (kEnding != kOnlyStores) unit_sums[sums_at(strip, token) + g] = totals;
  }
}

void gate() {
  const int token = min(own_index() >> 3, token_count - 1);
  const bool inside = own_index() < 8 * token_count;
  if (!inside && kSubgroupSize >= 8) return;
  const int first = (own_index() & 7) * 4;
  vec4 gates;
  vec4 ups;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const int row = args.interleaved != 0 ? 2 * (first + i) : first + i;
    gates[i] = product(token, row);
    ups[i] = product(token, row + (args.interleaved != 0 ? 1 : 32));
  }
  const int row = output_row(0, token);
  const int at = 32 * int(gl_WorkGroupID.y) + first;
  const int width = 8 * args.tiles;
  if (inside && args.gates != 0) store_four(row_at(args.gates, row, width), at, width, gates, true);
  if (inside && args.ups != 0) store_four(row_at(args.ups, row, width), at, width, ups, true);
  store_output(args.gated, row, at, width, activate(kActivation, gates, ups, args.limit), inside);
}

void mix_experts() {
  if (own_index() >= 16) return;
  float sum = 0;
  for (int slot = 0; slot < kStrips; ++slot) {
    const float weight = ReadFloats(args.routes).at[(2 * first_token + 1) * kStrips + slot];
    sum = fused(weight, product(0, 16 * slot + own_index()), sum);
  }
  const Address to = row_at(args.mixed, first_token, args.parts[0].rows);
  Floats(to).at[16 * int(gl_WorkGroupID.y) + own_index()] = sum;
}

// Once each invocation has written its unit_sums.
void finish() {
  barrier();
  finish_products();
  if (kEnding == kOnlyStores) return;
  barrier();
  if (kEnding == kGates) gate();
  if (kEnding == kMixes) mix_experts();
}
