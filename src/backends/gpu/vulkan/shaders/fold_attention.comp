#version 460
#extension GL_GOOGLE_include_directive : require
// From the sums of a row's tiles, or of its spans, to its output. A workgroup takes 32 elements of
// one head. Each team of 8 invocations folds a span, and the first team folds those.

#include "attention_sums.glsl"

const int kTeamLanes = 8;
const int kTeams = kThreads / kTeamLanes;
const int kSpanTiles = kSpanKeys / kTileKeys;

shared vec4 span_numerators[kThreads];
shared vec4 span_partials[kTeams];

// Entries from `begin` to `end`, of the kSpanTiles that start at `first`.
void fold_span(int first, int begin, int end, int head_index, int at) {
  Partial span = empty_partial();
  vec4 num = vec4(0);
  int grain = 0;
  bool careful = !kFmaIsFused;
  if (kFmaIsFused) {
    vec4 partials[kSpanTiles];
    vec4 nums[kSpanTiles];
    [[unroll]] for (int i = 0; i < kSpanTiles; ++i) {
      ReadFloat4s sum = ReadFloat4s(sum_address(first + clamp(i, begin, end - 1), head_index));
      partials[i] = sum.at[0];
      nums[i] = sum.at[1 + (at >> 2)];
    }
    [[unroll]] for (int i = 0; i < kSpanTiles; ++i) {
      if (i < begin || i >= end) continue;
      const FoldFactors factors = fold(span, partial_of(partials[i]));
      careful = needs_care(grain, grain_of(partials[i]), factors) || careful;
      num = fold_quickly(num, nums[i], factors);
    }
  }
  if (careful) {
    span = empty_partial();
    num = vec4(0);
    [[dont_unroll]] for (int i = begin; i < end; ++i) {
      ReadFloat4s sum = ReadFloat4s(sum_address(first + i, head_index));
      const FoldFactors factors = fold(span, partial_of(sum.at[0]));
      num = fold_numerators(num, sum.at[1 + (at >> 2)], factors);
    }
  }
  span_numerators[own_index()] = num;
  if ((own_index() & kTeamLanes - 1) == 0)
    span_partials[over(own_index(), kTeamLanes)] = packed_partial(span, grain);
}

void main() {
  const int row = int(gl_WorkGroupID.z);
  const int head_index = int(gl_WorkGroupID.y);
  const int team = over(own_index(), kTeamLanes);
  const int at = 4 * (int(gl_WorkGroupID.x) * kTeamLanes + (own_index() & kTeamLanes - 1));
  const RowInfo info = row_info(args.rows, row);
  const bool of_spans = args.row_spans > 0;
  if (row >= row_count(args.rows) || of_spans != info.first_item < 0) return;
  const int first_tile = over(first_visible_key(info), kTileKeys);
  const int last_tile = over(info.last_key, kTileKeys);
  const int last_span = over(last_tile, kSpanTiles);

  Partial all = starting_partial(head_index);
  vec4 num = vec4(0);
  int grain = 0;
  for (int first = over(first_tile, kSpanTiles); first <= last_span; first += kTeams) {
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
      const FoldFactors factors = fold(all, partial_of(span_partials[i]));
      const vec4 added = span_numerators[i * kTeamLanes + own_index()];
      if (needs_care(grain, grain_of(span_partials[i]), factors)) {
        num = fold_numerators(num, added, factors);
      } else {
        num = fold_quickly(num, added, factors);
      }
    }
    barrier();
  }
  if (joins_lanes(team == 0, kTeamLanes))
    write_attended(row, head_index, at, num, team == 0 ? all.den : 1.0, team == 0);
}
