#version 460
#extension GL_GOOGLE_include_directive : require
// Prepares heads for attention, and writes keys and values into the cache. A workgroup takes one
// head of several rows, so that its stores into a tile are near each other.

#include "head_codes.glsl"

void store_queries(int row, int head_index) {
  const int index = row * args.jobs[kQueryJob].heads + head_index;
  if (own_head_lane() == 0) Floats(args.query_scales).at[index] = head_scales[own_head()];
  Word4s codes = Word4s(row_at(args.query_codes, index, kSize / 2));
  for (int at = own_head_lane(); at < 2 * kPlaneVectors; at += kHeadLanes)
    codes.at[at] = head_codes[own_head()][at];
}

void main() {
  const int first_heads = args.jobs[kKeyJob].heads;
  const bool of_queries = int(gl_WorkGroupID.y) >= first_heads;
  const bool stores = !of_queries && args.jobs[kValueJob].heads > 0;
  const int head_index = int(gl_WorkGroupID.y) - (of_queries ? first_heads : 0);
  const StepRows rows = args.jobs[of_queries ? kQueryJob : kKeyJob].rows;
  const int kStoredRows = kHeadsAtOnce / 2;
  const int first_row = int(gl_WorkGroupID.x) * (stores ? kStoredRows : kHeadsAtOnce);
  const int count = row_count(rows);
  if (first_row >= count) return;

  const int job = of_queries ? kQueryJob : stores ? own_head() & 1 : kKeyJob;
  const int own_row = first_row + (stores ? own_head() >> 1 : own_head());
  const int row = min(own_row, count - 1);
  read_head(job, row, head_index, row_info(rows, row).source, own_row < count);
  if (!of_queries && !stores) return;
  quantize_head(job, own_head(), true);
  barrier();

  if (of_queries && own_row < count) store_queries(row, head_index);
  const int stored = own_index() & kStoredRows - 1;
  if (stores && first_row + stored < count) {
    const RowInfo info = row_info(rows, first_row + stored);
    const int page = word_at(rows, page_table_at(info) + over(info.position, kTileKeys));
    store_key_and_value(tile_address(page, head_index), info.position & kTileKeys - 1, 2 * stored,
                        over(own_index(), kStoredRows), kThreads / kStoredRows);
  }
}
