#include "backends/gpu/cuda/upload.h"

#include <algorithm>

#include "backends/gpu/cuda/resources.h"
#include "backends/gpu/plan/packing.h"
#include "formats/long_rows.h"
#include "formats/paired_mxfp4.h"
#include "weights/requantize.h"

namespace isobit::gpu {
namespace {

// A copy from ordinary memory returns once that memory has been read.
void copy_in(const Queue& queue, void* to, const void* from, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, queue.stream),
        "copying the model to the device");
}

// Device memory that grows to the most that was asked of it.
class Scratch {
 public:
  template <class Item>
  Item* hold(size_t count) {
    if (count * sizeof(Item) > bytes_) {
      memory_ = {};
      bytes_ = count * sizeof(Item);
      start_ = memory_.device_bytes(bytes_);
    }
    return static_cast<Item*>(start_);
  }

 private:
  DeviceMemory memory_;
  void* start_ = nullptr;
  size_t bytes_ = 0;
};

// The card makes r8 and q16 as fast as the file arrives, so they need no entry in the weight cache.
bool is_encoded_here(const Weight& weight) {
  return has_long_rows(weight.type) && weight.file_type && weight.file_type != kPairedMxfp4;
}

class Uploader {
 public:
  explicit Uploader(const Queue& queue) : queue_(queue) {}

  void upload(const Weight& weight, const DeviceMatrix& matrix) {
    constexpr size_t kPieceBytes = size_t{16} << 20;
    const size_t stride = row_bytes(weight.stored_type(), weight.columns);
    const size_t most_stride = weight.file_type ? sizeof(float) * weight.columns : stride;
    const int piece_rows =
        std::clamp(static_cast<int>(kPieceBytes / most_stride) / kWarp, 1, 2048) * kWarp;
    for (int first = 0; first < weight.rows; first += piece_rows) {
      const int rows = std::min(piece_rows, weight.rows - first);
      auto* stored = stored_.hold<uint8_t>(rows * stride);
      copy_in(queue_, stored, weight.row(first), rows * stride);
      weight.release(first, rows);
      if (weight.file_type) {
        encode_long_rows(queue_, matrix, decode(weight, stored, rows), first, rows);
      } else {
        pack_rows(queue_, matrix, stored, first, rows);
      }
    }
  }

 private:
  const float* decode(const Weight& weight, const uint8_t* stored, int rows) {
    const MatrixShape shape = shape_of(weight.stored_type(), rows, weight.columns);
    const DeviceMatrix piece =
        shape.at(packed_.hold<uint8_t>(shape.data_bytes + shape.scale_bytes));
    auto* floats = floats_.hold<float>(static_cast<size_t>(rows) * weight.columns);
    pack_rows(queue_, piece, stored, 0, rows);
    unpack_rows(queue_, piece, rows, floats);
    return floats;
  }

  const Queue& queue_;
  Scratch stored_;
  Scratch packed_;
  Scratch floats_;
};

}  // namespace

void upload(const Graph& graph, const Buffers& buffers, const Queue& queue) {
  for (const auto& [address, bytes, source] : buffers.constants) {
    if (source != nullptr) {
      copy_in(queue, address, source, bytes);
    } else {
      check(cudaMemsetAsync(address, 0, bytes, queue.stream), "clearing memory");
    }
  }
  Graph on_host = {.weights = graph.weights, .loader = graph.loader};
  for (Weight& weight : on_host.weights) {
    if (is_encoded_here(weight)) weight.file_type.reset();
  }
  const auto requantized = requantize_weights(on_host);
  Uploader uploader(queue);
  for (size_t index = 0; index < graph.weights.size(); ++index) {
    const Weight& weight = graph.weights[index];
    if (weight.is_lent) continue;
    uploader.upload(is_encoded_here(weight) ? weight : on_host.weights[index],
                    buffers.matrices[index]);
  }
  check(cudaStreamSynchronize(queue.stream), "packing the weights");
}

}  // namespace isobit::gpu
