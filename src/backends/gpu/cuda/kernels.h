#pragma once

// Each function queues kernels on a stream, or throws a DeviceError.

#include "backends/gpu/cuda/architectures.h"
#include "backends/gpu/plan/calls.h"

namespace isobit::gpu {

struct Queue {
  // For a kernel that follows something other than a kernel.
  Queue in_turn() const { return {stream, multiprocessors, kernels, false}; }
  // Of this many blocks along x: see kernels/clusters.cuh.
  Queue in_clusters(int blocks) const {
    return {stream, multiprocessors, kernels, overlaps, blocks};
  }

  cudaStream_t stream;
  int multiprocessors;
  KernelSet kernels;
  bool overlaps = true;  // whether a kernel may start before the one before it has ended
  int cluster = 1;
};

// `source` holds `rows` rows as in the file, starting at a whole tile.
void pack_rows(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* source, int first_row,
               int rows);

// A matrix's first rows, as floats.
void unpack_rows(const Queue& queue, const DeviceMatrix& matrix, int rows, float* out);

// For r8 and q16. pack_rows and Embed use the first two.
void pack_long_rows(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* source,
                    int first_row, int rows);
void embed_long_rows(const Queue& queue, const call::Embed& call);
void encode_long_rows(const Queue& queue, const DeviceMatrix& matrix, const float* source,
                      int first_row, int rows);

void enqueue(const Queue& queue, const call::Embed& call);
void enqueue(const Queue& queue, const call::Rotations& call);
void enqueue(const Queue& queue, const call::Route& call);
void enqueue(const Queue& queue, const call::GroupByExpert& call);
void enqueue(const Queue& queue, const call::MultiplyFloats& call);
void enqueue(const Queue& queue, const call::MultiplyLong& call);
void enqueue(const Queue& queue, const call::QuantizeLong& call);
void enqueue(const Queue& queue, const call::ActivateLong& call);
void enqueue(const Queue& queue, const call::NormalizeLong& call);
void enqueue(const Queue& queue, const call::Copy& call);
void enqueue(const Queue& queue, const call::Select& call);
void enqueue(const Queue& queue, const call::Add& call);
void enqueue(const Queue& queue, const call::Scale& call);
void enqueue(const Queue& queue, const call::Columns& call);
void enqueue(const Queue& queue, const call::Activate& call);
void enqueue(const Queue& queue, const call::MixExperts& call);
void enqueue(const Queue& queue, const call::RmsNorm& call);
void enqueue(const Queue& queue, const call::LayerNorm& call);
void enqueue(const Queue& queue, const call::PrepareHeads& call);
void enqueue(const Queue& queue, const call::AttendByTiles& call);
void enqueue(const Queue& queue, const call::AttendByBlocks& call);
void enqueue(const Queue& queue, const call::Convolve& call);
void enqueue(const Queue& queue, const call::DeltaNet& call);
void enqueue(const Queue& queue, const call::Draw& call);

// These are for tensor cores, and a HIP build lacks them.
size_t slice_sums_floats(int multiprocessors);
void multiply_quantized(const Queue& queue, const MatMulArgs& args);
void multiply_experts(const Queue& queue, const MatMulArgs& args);
void multiply_few_pairs(const Queue& queue, const call::MultiplyExperts& call);
// Returns false, having done nothing, except on Hopper and for few rows.
bool normalize_in_clusters(const Queue& queue, const call::RmsNorm& call);
// For the portable set, with or without experts.
void multiply_by_dots(const Queue& queue, const MatMulArgs& args);

// What follows a matmul's kernel that leaves args.gated alone.
inline void enqueue_gating(const Queue& queue, const MatMulArgs& args) {
  if (args.gated.data == nullptr) return;
  const int width = args.parts[0].matrix.rows;
  enqueue(
      queue,
      call::Activate{
          {args.rows, args.parts[0].out, width, args.parts[1].out, width, {{nullptr, args.gated}}},
          {kGatedBy}});
}

inline void enqueue(const Queue& queue, const call::MultiplyQuantized& call) {
  if (queue.kernels == KernelSet::portable) {
    multiply_by_dots(queue, call);
    return enqueue_gating(queue, call);
  }
  if constexpr (!kIsHip) {
    if (call.routing.routes == nullptr) return multiply_quantized(queue, call);
    multiply_experts(queue, call);
  }
}

inline void enqueue([[maybe_unused]] const Queue& queue,
                    [[maybe_unused]] const call::MultiplyExperts& call) {
  if constexpr (!kIsHip) multiply_few_pairs(queue, call);
}

}  // namespace isobit::gpu
