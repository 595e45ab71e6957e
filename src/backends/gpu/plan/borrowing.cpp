#include "backends/gpu/plan/borrowing.h"

#include <algorithm>

#include "backends/gpu/plan/buffers.h"
#include "backends/gpu/plan/packing.h"
#include "formats/long_rows.h"

namespace isobit::gpu {
namespace {

// Enough for the link to go on while the host fills one lane and a kernel empties another.
constexpr int kLanes = 4;
constexpr size_t kLaneBytes = size_t{8} << 20;
// What one thread multiplies when each expert has about ten rows.
constexpr double kHostWeightsPerS = 30e9;
// Whatever the speeds, which are only estimates, the turning point lies between these.
constexpr double kLeastRowsPerExpert = 4;
constexpr double kMostRowsPerExpert = 64;

bool is_worth_borrowing(const LentExperts& lent, const LentExperts::Run& run, const Bucket& bucket,
                        double link_bytes_per_s) {
  const Node& node = lent.whole.nodes[run.first];
  const auto& op = std::get<op::ExpertMatMul>(node.op);
  const Weight& weight = lent.whole.weights[op.weight];
  const double copy_s = row_bytes(weight.type, weight.columns) / link_bytes_per_s;
  const double multiply_s = weight.columns / (lent.threads * kHostWeightsPerS);
  const double least = std::clamp(copy_s / multiply_s, kLeastRowsPerExpert, kMostRowsPerExpert);
  const int rows = bucket.sets[static_cast<int>(bucket.stored_as(node.rows))].count;
  return lent.always || rows * op.chosen >= least * op.experts;
}

}  // namespace

bool is_packed_from_rows(TensorType type) {
  return has_long_rows(type) || !type_info(type).quantized;
}

// The nth matrices of all layers share their room. So one can come while another is multiplied.
void Buffers::take_borrowing_memory(const Graph& graph, Memory& memory) {
  std::vector<size_t> room_bytes;
  std::map<int, size_t> room_of;  // by weight
  size_t room = 0;
  size_t longest_row = 0;
  size_t largest = 0;
  bool needs_rows = false;
  for (const Node& node : graph.nodes) {
    if (std::holds_alternative<op::MixExperts>(node.op)) room = 0;
    const int index = node.multiplied_weight();
    if (index < 0 || !graph.weights[index].is_lent) continue;
    const Weight& weight = graph.weights[index];
    const MatrixShape shape = shape_of(weight.type, weight.rows, weight.columns);
    room_bytes.resize(std::max(room_bytes.size(), room + 1));
    room_bytes[room] = std::max(room_bytes[room], shape.data_bytes + shape.scale_bytes);
    largest = std::max(largest, room_bytes[room]);
    room_of[index] = room++;
    longest_row = std::max(longest_row, row_bytes(weight.type, weight.columns));
    needs_rows = needs_rows || is_packed_from_rows(weight.type);
  }
  if (room_of.empty()) return;

  std::vector<uint8_t*> rooms;
  rooms.reserve(room_bytes.size());
  for (const size_t bytes : room_bytes) rooms.push_back(memory.take<uint8_t>(bytes));
  for (const auto& [index, its_room] : room_of) {
    const Weight& weight = graph.weights[index];
    matrices[index] = shape_of(weight.type, weight.rows, weight.columns).at(rooms[its_room]);
  }
  // Panels may be a little larger than rows.
  lane_bytes = std::max(std::min(kLaneBytes, largest), 2 * longest_row * kPieceRows);
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes.push_back({memory.take_on_host<uint8_t>(lane_bytes), memory.take<uint8_t>(lane_bytes),
                     memory.take<uint8_t>(needs_rows ? lane_bytes : 0)});
  }
}

bool choose_experts(Graph& graph, const LentExperts& lent, const Bucket& bucket,
                    double link_bytes_per_s) {
  bool borrows_any = false;
  for (const LentExperts::Run& run : lent.runs) {
    const bool borrows = is_worth_borrowing(lent, run, bucket, link_bytes_per_s);
    for (int index = run.first; index <= run.last; ++index) {
      const Node& original = lent.whole.nodes[index];
      const op::Delegate delegate = index == run.last ? run.on_host : op::Delegate{};
      graph.nodes[index].op = borrows ? original.op : delegate;
      graph.nodes[index].inputs = borrows ? original.inputs : run.inputs;
    }
    borrows_any = borrows_any || borrows;
  }
  return borrows_any;
}

}  // namespace isobit::gpu
