#pragma once

// What a translated graph takes and gives. A model from the cache is known only by these names.

#include "base/fail.h"
#include "graph/batch.h"

namespace isobit::openvino {

// The shapes of one compiled graph. A step with fewer rows is padded.
struct Bucket {
  std::string name;
  int rows;
  int wanted_rows;
  int slots;  // for keys and values, in all pages together
};

// The two elements of a head that a pair's rotation mixes.
inline std::pair<int, int> paired_elements(const RopeTable& table, int pair) {
  if (table.pairing == RopePairing::adjacent) return {2 * pair, 2 * pair + 1};
  return {pair, table.pairs() + pair};
}

namespace port {

// [rows, width]: an op::Input's rows, or those that an op::Embed gathers.
inline std::string rows(int node) { return concat("rows_", node); }
// [rows, 1, head size]: the factors of each element, and of its partner.
inline std::string cosines(const op::Rope& op) {
  return concat("cos_", op.table, '_', op.head_size);
}
inline std::string sines(const op::Rope& op) { return concat("sin_", op.table, '_', op.head_size); }
// [rows, slots + rows]: 0 for the stored keys, then the step's own, that a row sees.
inline std::string mask(int window) { return concat("mask_", window); }
// [wanted rows]: their indices. A bucket of one row has none.
inline constexpr const char* kWanted = "wanted";
// [1, heads, slots, head size], in f16. The graph only reads them.
inline std::string keys(int cache) { return concat("keys_", cache); }
inline std::string values(int cache) { return concat("values_", cache); }
// [1, heads, rows, head size], in f16: what the step adds to one of those.
inline std::string added(const std::string& stored) { return "new_" + stored; }
// [wanted rows, width]
inline std::string output(int index) { return concat("output_", index); }

}  // namespace port
}  // namespace isobit::openvino
