#version 460
#extension GL_GOOGLE_include_directive : require
// From the sums of a row's tiles, or of its spans, to its output. A workgroup takes 32 elements of
// one head. Each team of 8 invocations folds a span, and the first team folds those.

#include "attention_sums.glsl"

const int kTeamLanes = 8;
const int kTeams = kThreads / kTeamLanes;
const int kSpanTiles = kSpanKeys / kTileKeys;

shared vec4 span_numerators[kThreads];
shared Partial span_partials[kTeams];

// Entries from `begin` to `end`, of the kSpanTiles that start at `first`.
void fold_span(int first, int begin, int end, int head_index, int at) {
  vec4 partials[kSpanTiles];
  vec4 nums[kSpanTiles];
  [[unroll]] for (int i = 0; i < kSpanTiles; ++i) {
    ReadFloat4s sum = ReadFloat4s(sum_address(first + clamp(i, begin, end - 1), head_index));
    partials[i] = sum.at[0];
    nums[i] = sum.at[1 + at / 4];
  }
  Partial span = empty_partial();
  vec4 num = vec4(0);
  // Turning the arrays keeps them in registers, with one copy of the arithmetic.
  [[dont_unroll]] for (int i = 0; i < end; ++i) {
    if (i >= begin) {
      const FoldFactors factors = fold(span, Partial(partials[0].x, partials[0].y, partials[0].z));
      num = fold_numerators(num, nums[0], factors);
    }
    [[unroll]] for (int j = 1; j < kSpanTiles; ++j) {
      partials[j - 1] = partials[j];
      nums[j - 1] = nums[j];
    }
  }
  span_numerators[own_index()] = num;
  if ((own_index() & kTeamLanes - 1) == 0) span_partials[own_index() / kTeamLanes] = span;
}

void main() {
  const int row = int(gl_WorkGroupID.z);
  const int head_index = int(gl_WorkGroupID.y);
  const int team = own_index() / kTeamLanes;
  const int at = 4 * (int(gl_WorkGroupID.x) * kTeamLanes + (own_index() & kTeamLanes - 1));
  const RowInfo info = row_info(args.rows, row);
  const bool of_spans = args.row_spans > 0;
  if (row >= row_count(args.rows) || of_spans != info.first_item < 0) return;
  const int first_tile = first_visible_key(info) / kTileKeys;
  const int last_tile = info.last_key / kTileKeys;
  const int last_span = last_tile / kSpanTiles;

  Partial all = starting_partial(head_index);
  vec4 num = vec4(0);
  for (int first = first_tile / kSpanTiles; first <= last_span; first += kTeams) {
    const int span = first + team;
    const int start = span * kSpanTiles;
    // Folding a span's sum as its only tile changes nothing but the sign of a zero.
    if (span <= last_span) {
      fold_span(of_spans ? row * args.row_spans + span : info.first_item + start,
                of_spans ? 0 : max(first_tile - start, 0),
                of_spans ? 1 : min(last_tile + 1 - start, kSpanTiles), head_index, at);
    }
    barrier();
    const int count = team == 0 ? min(kTeams, last_span + 1 - first) : 0;
    for (int i = 0; i < count; ++i) {
      const FoldFactors factors = fold(all, span_partials[i]);
      num = fold_numerators(num, span_numerators[i * kTeamLanes + own_index()], factors);
    }
    barrier();
  }
  if (team == 0 || kSubgroupSize < kTeamLanes)
    write_attended(row, head_index, at, num, team == 0 ? all.den : 1.0, team == 0);
}
