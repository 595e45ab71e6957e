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
constexpr int kMostThreads = 8;

void await(const Stream& stream) {
  check(cudaStreamSynchronize(stream.get()), "copying experts to the device");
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
    await(lane.stream);
    best = std::max(best, buffers_.lane_bytes / clock.seconds());
  }
  return best;
}

void Borrower::borrow(int weight) {
  const Weight& lent = lent_.whole.weights[weight];
  const DeviceMatrix& matrix = buffers_.matrices[weight];
  const Bytes panels = lent_.panels[weight];
  const size_t panel_bytes = panels.size() / (lent.rows / cpu::kPanelRows);
  const size_t stride =
      std::max(divide_up<size_t>(panel_bytes, cpu::kPanelRows), row_bytes(lent.type, lent.columns));
  const int piece_rows = static_cast<int>(buffers_.lane_bytes / stride) / kPieceRows * kPieceRows;
  const auto room = given_back_.find(matrix.data);
  for (int first = 0; first < lent.rows; first += piece_rows) {
    const int rows = std::min(piece_rows, lent.rows - first);
    const Bytes piece =
        panels.subspan(first / cpu::kPanelRows * panel_bytes, rows / cpu::kPanelRows * panel_bytes);
    const Lane& lane = lanes_[pieces_sent_++ % lanes_.size()];
    await(lane.stream);
    pool_.for_each(static_cast<int>(divide_up(piece.size(), kPartBytes)), [&](int part, int) {
      const size_t at = part * kPartBytes;
      std::memcpy(lane.on_host + at, &piece[at], std::min(kPartBytes, piece.size() - at));
    });
    send(lane, piece.size());
    Queue queue = queue_.in_turn();
    queue.stream = lane.stream.get();
    if (room != given_back_.end()) queue_wait(queue.stream, room->second);
    pack_panels(queue, matrix, lane.panels, panel_bytes, first, rows, lane.rows);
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
