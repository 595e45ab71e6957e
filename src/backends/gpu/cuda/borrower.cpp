#include "backends/gpu/cuda/borrower.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/packed_layout.h"
#include "backends/gpu/plan/borrowing.h"
#include "base/stopwatch.h"

namespace isobit::gpu {
namespace {

// What a thread copies at once, and about how fast.
constexpr size_t kPartBytes = size_t{128} << 10;
constexpr double kThreadBytesPerS = 5e9;
// These fill the fastest link, and more only wait for one another.
constexpr int kMostThreads = 12;

void await(cudaStream_t stream) {
  check(cudaStreamSynchronize(stream), "copying experts to the device");
}

void record(const Event& event, cudaStream_t stream) {
  check(cudaEventRecord(event.get(), stream), "marking work on experts");
}

void queue_wait(cudaStream_t stream, const Event& event) {
  check(cudaStreamWaitEvent(stream, event.get(), 0), "ordering work on experts");
}

}  // namespace

Borrower::Borrower(const LentExperts& lent, const Buffers& buffers, const Queue& queue)
    : lent_(lent), buffers_(buffers), queue_(queue), pool_(std::min(lent.threads, kMostThreads)) {
  for (const Buffers::Lane& lane : buffers.lanes) lanes_.push_back({lane});
  for (const LentExperts::Run& run : lent.runs) layers_.emplace_back(lent.whole, run);
  link_bytes_per_s_ = std::min(measure_link(), pool_.size() * kThreadBytesPerS);
}

void Borrower::send(const Lane& lane, size_t bytes) const {
  check(
      cudaMemcpyAsync(lane.panels, lane.on_host, bytes, cudaMemcpyHostToDevice, lane.stream.get()),
      "copying experts to the device");
}

// The best of a few, since an idle link is slow to start.
double Borrower::measure_link() const {
  double best = 0;
  for (const Lane& lane : lanes_) {
    const Stopwatch clock;
    send(lane, buffers_.lane_bytes);
    await(lane.stream.get());
    best = std::max(best, buffers_.lane_bytes / clock.seconds());
  }
  return best;
}

void Borrower::start_step(const Batch& batch) {
  batch_ = &batch;
  routed_ = nullptr;
}

bool Borrower::send_piece(LayerLoan& layer, int weight) {
  const Weight& lent = lent_.whole.weights[weight];
  const DeviceMatrix& matrix = buffers_.matrices[weight];
  const Bytes panels = lent_.panels[weight];
  const size_t panel_bytes = panels.size() / (lent.rows / cpu::kPanelRows);
  const auto bytes_of = [&](int rows) { return rows / cpu::kPanelRows * panel_bytes; };
  const size_t stride =
      std::max(divide_up<size_t>(panel_bytes, cpu::kPanelRows), row_bytes(lent.type, lent.columns));
  const std::vector<LayerLoan::Stretch> stretches = layer.take_rows(
      weight, static_cast<int>(buffers_.lane_bytes / stride) / kPieceRows * kPieceRows);
  if (stretches.empty()) return false;

  const Lane& lane = lanes_[pieces_sent_++ % lanes_.size()];
  std::vector<std::pair<uint8_t*, Bytes>> parts;
  size_t bytes = 0;
  for (const auto [first, count] : stretches) {
    for (size_t at = 0; at < bytes_of(count); at += kPartBytes) {
      parts.emplace_back(
          lane.on_host + bytes + at,
          panels.subspan(bytes_of(first) + at, std::min(kPartBytes, bytes_of(count) - at)));
    }
    bytes += bytes_of(count);
  }
  await(lane.stream.get());
  pool_.for_each(static_cast<int>(parts.size()), [&](int part, int /*thread*/) {
    const auto& [to, from] = parts[part];
    std::memcpy(to, from.data(), from.size());
  });
  send(lane, bytes);

  Queue queue = queue_.in_turn();
  queue.stream = lane.stream.get();
  if (const auto room = given_back_.find(matrix.data); room != given_back_.end())
    queue_wait(queue.stream, room->second);
  const uint8_t* arrived = lane.panels;
  for (const auto [first, count] : stretches) {
    pack_panels(queue, matrix, arrived, panel_bytes, first, count, lane.rows);
    arrived += bytes_of(count);
  }
  return true;
}

void Borrower::await_routes(LayerLoan& layer) {
  const Node& matmul = layer.first_matmul();
  const int route = matmul.inputs[1];
  routes_.clear();
  const size_t floats =
      static_cast<size_t>(batch_->count(matmul.rows)) * lent_.whole.nodes[route].width;
  const std::span routes(routes_.take<float>(floats), floats);
  check(cudaMemcpyAsync(routes.data(), buffers_.rows[route], routes.size_bytes(), cudaMemcpyDefault,
                        queue_.stream),
        "reading routes");
  layer.reset();
  for (const int weight : layer.weights()) {
    while (cudaStreamQuery(queue_.stream) == cudaErrorNotReady && send_piece(layer, weight)) {
    }
  }
  await(queue_.stream);
  layer.read_routes(routes);
  routed_ = &layer;
}

void Borrower::borrow(int weight) {
  LayerLoan& layer = *std::ranges::find_if(layers_, [&](const LayerLoan& each) {
    return std::ranges::count(each.weights(), weight) > 0;
  });
  if (routed_ != &layer) await_routes(layer);
  while (send_piece(layer, weight)) {
  }
  for (const Lane& lane : lanes_) {
    record(lane.emptied, lane.stream.get());
    queue_wait(queue_.stream, lane.emptied);
  }
}

void Borrower::give_back(int weight) {
  Event& event = given_back_[buffers_.matrices[weight].data];
  if (!event) event = make_event();
  record(event, queue_.stream);
}

}  // namespace isobit::gpu
