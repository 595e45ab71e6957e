#include "backends/gpu/vulkan/host/upload.h"

#include <cstring>

#include "backends/gpu/plan/long_layout.h"
#include "backends/gpu/plan/packing.h"
#include "backends/gpu/vulkan/host/commands.h"
#include "base/float_mode.h"
#include "base/parallel_failures.h"
#include "formats/long_rows.h"
#include "weights/requantize.h"
#include "weights/weight_loader.h"

namespace isobit::gpu::vulkan {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 19;
constexpr size_t kRoundBytes = size_t{32} << 20;

// Some rows of a weight, packed as a matrix of their own.
struct Piece {
  const Weight* weight;
  const DeviceMatrix* whole;
  int first_row;
  MatrixShape shape;
  size_t offset;  // in its round's staging memory

  size_t bytes() const { return round_up<size_t>(shape.data_bytes + shape.scale_bytes, 64); }
};

// From the start of the piece to the start of the whole.
std::vector<vk::BufferCopy> copies_of(const Piece& piece) {
  const DeviceMatrix& whole = *piece.whole;
  const MatrixShape before = shape_of(whole.type, piece.first_row, whole.columns);
  std::vector<vk::BufferCopy> copies;
  if (has_long_rows(whole.type)) {
    const auto step_bytes = [](const DeviceMatrix& matrix) {
      return size_t{kLongBlock} * long_rows_of(matrix).lines;
    };
    const size_t bytes = step_bytes(piece.shape.matrix);
    for (int step = 0; step < whole.steps; ++step)
      copies.push_back({step * bytes, step * step_bytes(whole) + step_bytes(before.matrix), bytes});
  } else {
    const size_t spare = shape_of(whole.type, 0, whole.columns).data_bytes;
    const bool is_last = piece.first_row + piece.shape.matrix.rows == whole.rows;
    copies.push_back(
        {0, before.data_bytes - spare, piece.shape.data_bytes - (is_last ? 0 : spare)});
  }
  if (piece.shape.scale_bytes > 0) {
    const size_t scales = reinterpret_cast<uint8_t*>(whole.block_scales) - whole.data;
    copies.push_back(
        {piece.shape.data_bytes, scales + before.scale_bytes, piece.shape.scale_bytes});
  }
  return copies;
}

std::vector<std::vector<Piece>> cut_into_rounds(const Graph& graph, const Buffers& buffers) {
  std::vector<std::vector<Piece>> rounds(1);
  size_t used = 0;
  for (size_t index = 0; index < graph.weights.size(); ++index) {
    const Weight& weight = graph.weights[index];
    const int rows = kWarp * static_cast<int>(divide_up(
                                 kPieceBytes, kWarp * row_bytes(weight.type, weight.columns)));
    for (int first = 0; first < weight.rows; first += rows) {
      if (used >= kRoundBytes) {
        rounds.emplace_back();
        used = 0;
      }
      rounds.back().push_back(
          {&weight, &buffers.matrices[index], first,
           shape_of(weight.type, std::min(rows, weight.rows - first), weight.columns), used});
      used += rounds.back().back().bytes();
    }
  }
  return rounds;
}

// A weight's pieces go together, since each call stops all the threads.
void release(const std::vector<Piece>& round) {
  for (auto first = round.begin(); first != round.end();) {
    const auto end = std::find_if(
        first, round.end(), [&](const Piece& piece) { return piece.weight != first->weight; });
    const Piece& last = end[-1];
    last.weight->release(first->first_row,
                         last.first_row + last.shape.matrix.rows - first->first_row);
    first = end;
  }
}

void fill_constants(const Buffers& buffers, Stream& stream) {
  // Even clearing memory must not keep the device busy for long.
  constexpr size_t kMostSubmittedBytes = size_t{1} << 30;
  stream.run([&] {
    size_t queued = 0;
    for (const auto& [address, bytes, source] : buffers.constants) {
      queued += bytes;
      if (queued > kMostSubmittedBytes) {
        stream.await();
        queued = bytes;
      }
      if (source != nullptr) {
        stream.send(address, source, bytes);
      } else {
        stream.clear(address, bytes);
      }
    }
  });
}

}  // namespace

void upload(const Graph& graph, const Buffers& buffers, Gpu& gpu) {
  const StandardFloatMode float_mode;
  const std::vector<std::vector<Piece>> rounds = cut_into_rounds(graph, buffers);
  size_t most_bytes = 0;
  for (const std::vector<Piece>& round : rounds) {
    if (!round.empty())
      most_bytes = std::max(most_bytes, round.back().offset + round.back().bytes());
  }
  const Block staging = gpu.allocator().allocate(2 * most_bytes, Reach::host);
  auto* mapped = reinterpret_cast<uint8_t*>(gpu.allocator().find(staging.start()).mapped);
  Stream streams[] = {Stream(gpu), Stream(gpu)};
  fill_constants(buffers, streams[0]);

  ThreadPool pool(WeightLoader::of(graph)->threads());
  for (size_t index = 0; index < rounds.size(); ++index) {
    const std::vector<Piece>& round = rounds[index];
    const size_t half = index % 2 * most_bytes;
    Stream& stream = streams[index % 2];
    stream.await();
    for_each_or_throw(pool, static_cast<int>(round.size()), [&](int item) {
      const Piece& piece = round[item];
      uint8_t* room = mapped + half + piece.offset;
      std::memset(room, 0, piece.bytes());
      std::vector<uint8_t> scratch;
      const Weight rows =
          rows_in_type(*piece.weight, piece.first_row, piece.shape.matrix.rows, scratch);
      pack_on_host(piece.shape.at(room), rows.data, 0, rows.rows);
    });
    for (const Piece& piece : round)
      stream.copy_pieces(piece.whole->data, staging.start() + half + piece.offset,
                         copies_of(piece));
    stream.start();
    release(round);
  }
  for (Stream& stream : streams) stream.await();
}

}  // namespace isobit::gpu::vulkan
