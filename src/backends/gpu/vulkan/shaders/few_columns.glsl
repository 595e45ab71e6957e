// What the matmuls for few columns share: which work is a workgroup's, and how it ends.
//
// A workgroup takes a few tokens and kStrips strips. A strip is a tile of one expert, a unit is
// one slice of a strip, and a team of invocations takes a run of units. To gate, the strips are the
// gates and ups of one group. To mix, they are the same tile of each expert that a row chose.

#include "quantized_rows.glsl"
#include "weights.glsl"

#include "few_columns_args.h"
ARGUMENTS(FewColumnsArgs);

#include "routing.glsl"

layout(constant_id = 17) const bool kWide = false;
layout(constant_id = 18) const int kTokens = 1;  // the most
layout(constant_id = 19) const int kStrips = 1;
layout(constant_id = 20) const int kUnits = 8;  // the most
layout(constant_id = 21) const int kSource = kPlainTokens;
layout(constant_id = 22) const int kEnding = kOnlyStores;
layout(constant_id = 23) const int kActivation = kSilu;

const int kInvocations = int(gl_WorkGroupSize.x);

// Whether each team adds up its strip's slices for itself, and so is the only unit.
const bool kWholeRows = kUnits == kStrips;

// The bits of [unit][token][row]. Unit u is slice u / kStrips of strip u % kStrips.
shared int unit_sums[kUnits * kTokens * 16];
shared int grouped_pairs[16];
shared int grouped_inputs[16];

int first_token;  // or row, to mix
int token_count;
int common_expert;  // unless each strip looks its own up
shared int slot_experts[kMaxChosenExperts];

// Workgroups past the last tile only store the route, for later dispatches.
bool route_for_itself() {
  const bool finite = choose_experts(ReadFloats(args.logits), args.experts, args.chosen);
  if (gl_WorkGroupID.y * kStrips >= args.tiles) {
    if (first_token == 0) store_route(Floats(args.routes), args.chosen, args.gains, finite);
    return false;
  }
  if (own_index() < args.chosen)
    slot_experts[slot_of(winners[own_index()], args.chosen)] = winners[own_index()];
  barrier();
  common_expert = slot_experts[first_token];
  return true;
}

// Whether the workgroup has any. The first row of a bucket is always real.
bool find_tokens() {
  const int run = int(gl_WorkGroupID.x);
  if (kSource != kGroupedPairs) {
    first_token = run * kTokens;
    const int per_row = kSource == kLonePairs && kEnding != kMixes ? args.chosen : 1;
    token_count = kTokens == 1 ? 1 : min(kTokens, ReadInts(args.row_count).at[0] - first_token);
    if (kSource == kOwnRoute) return route_for_itself();
    if (first_token < per_row) return true;
    return first_token < ReadInts(args.row_count).at[0] * per_row;
  }
  const ivec4 block = ReadInt4s(args.blocks).at[run / args.block_runs];
  const int skipped = run % args.block_runs * kTokens;
  common_expert = block.x;
  token_count = min(kTokens, block.z - skipped);
  if (token_count <= 0) return false;
  if (own_index() < kTokens) {
    const int place = block.y + skipped + min(own_index(), token_count - 1);
    const int pair = ReadInts(args.pairs).at[place];
    grouped_pairs[own_index()] = pair;
    grouped_inputs[own_index()] = pair / args.pairs_per_input;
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
  if (kSource == kLonePairs || kSource == kOwnRoute) row /= args.pairs_per_input;
  return kWide ? 2 * row : row;
}

bool is_interleaved() { return kSource != kPlainTokens && args.interleaved != 0; }

struct Strip {
  PartArgs part;
  int tile;  // in the part's expert; past its last for a strip that does not exist
  int expert;
};

Strip find_strip(int strip) {
  const int block = int(gl_WorkGroupID.y);
  Strip found;
  found.tile = kEnding == kMixes ? block : block * kStrips + strip;
  if (kEnding == kGates && !is_interleaved())
    found.tile = 2 * block + (strip & 1) + (strip >> 1) * (args.tiles >> 1);
  found.part = args.parts[0];
  [[unroll]] for (int i = 1; i < 3; ++i) {
    if (found.tile >= found.part.tiles && args.parts[i].tiles > 0) {
      found.tile -= found.part.tiles;
      found.part = args.parts[i];
    }
  }
  found.expert = kSource == kPlainTokens ? 0 : common_expert;
  if (kSource == kLonePairs) {
    const int pair = output_row(strip, 0);
    const int row = kEnding == kMixes ? first_token : pair / args.chosen;
    found.expert = int(ReadFloats(args.routes).at[pair + row * args.chosen]);
  }
  return found;
}

// A team's steps: args.run_slices slices of one strip, or none.
struct Run {
  Address data;  // this and the next are the strip's
  Address block_scales;
  int strip;
  int start;
  int end;
  int slice_end;  // this and the next are of the slice that it has come to
  int unit;
};

Run find_run(int team) {
  Run run;
  run.strip = int(uint(team) % kStrips);
  const Strip own = find_strip(run.strip);
  // A strip that does not exist repeats the last.
  const uint tile = own.expert * own.part.tiles + min(own.tile, own.part.tiles - 1);
  const uint first = tile * args.x.steps;
  run.data = step_address(own.part.data, first);
  run.block_scales = block_scales_address(own.part.block_scales, first);
  const int slice = int(uint(team) / kStrips) * args.run_slices;
  run.start = slice * args.slice_steps;
  run.end = min(run.start + args.run_slices * args.slice_steps, args.x.steps);
  run.slice_end = min(run.start + args.slice_steps, run.end);
  run.unit = slice * kStrips + run.strip;
  return run;
}

void next_slice(inout Run run) {
  run.slice_end = min(run.slice_end + args.slice_steps, run.end);
  if (!kWholeRows) run.unit += kStrips;
}

int sums_at(int unit, int token) { return (unit * kTokens + token) * 16; }

// Once finish_products has left them in the first slice's place. `row` counts through the strips.
float product(int token, int row) {
  return intBitsToFloat(unit_sums[sums_at(row >> 4, token) + (row & 15)]);
}

void finish_products() {
  [[dont_unroll]] for (uint i = own_index(); i < token_count * kStrips * 16; i += kInvocations) {
    const int strip = int(i / 16 % kStrips);
    const int token = kTokens == 1 ? 0 : int(i / 16 / kStrips);
    const int at = sums_at(strip, token) + int(i % 16);
    float total = 0;
    [[unroll]] for (int slice = 0; slice < (kWholeRows ? 1 : 8); ++slice) {
      if (slice < args.slices)
        total = add_slice(total, intBitsToFloat(unit_sums[at + sums_at(slice * kStrips, 0)]));
    }
    const Strip own = find_strip(strip);
    const int row = 16 * own.tile + int(i % 16);
    if (row >= own.part.rows) continue;
    if ((kSource != kPlainTokens || kEnding != kGates) && own.part.bias != 0)
      total = plus(total, ReadFloats(own.part.bias).at[own.expert * own.part.rows + row]);
    if (own.part.to != 0)
      Floats(row_at(own.part.to, output_row(strip, token), own.part.rows)).at[row] = total;
    if (kEnding != kOnlyStores) unit_sums[at] = floatBitsToInt(total);
  }
}

// Eight invocations take each token from `from` on.
void gate(int from) {
  const bool inside = from + (own_index() >> 3) < token_count;
  const int token = inside ? from + (own_index() >> 3) : 0;
  if (!inside && kSubgroupSize >= 8) return;
  const int first = (own_index() & 7) * 4;
  vec4 gates;
  vec4 ups;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const int row = is_interleaved() ? 2 * (first + i) : first + i;
    gates[i] = product(token, row);
    ups[i] = product(token, row + (is_interleaved() ? 1 : 32));
  }
  const int row = output_row(0, token);
  const int at = 32 * int(gl_WorkGroupID.y) + first;
  const int width = 8 * args.tiles;
  if (kSource != kPlainTokens && inside) {
    if (args.gates != 0) store_four(row_at(args.gates, row, width), at, width, gates, true);
    if (args.ups != 0) store_four(row_at(args.ups, row, width), at, width, ups, true);
  }
  const vec4 gated = activate(kActivation, gates, ups, args.limit);
  store_output(args.gated, row, at, width, gated, inside, true);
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
  if (kEnding == kGates) {
    for (int from = 0; from < kTokens; from += kInvocations / 8) gate(from);
  }
  if (kEnding == kMixes) mix_experts();
}
