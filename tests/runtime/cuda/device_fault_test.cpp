// The linker sends the product's calls to three CUDA functions through the wrappers here.

#include <cuda_runtime_api.h>

#include "runtime/test_model.h"
#include "support/testing.h"

namespace {

int live_allocations = 0;
// The call that takes one of these to zero fails.
int launches_left = -1;
int allocations_left = -1;
cudaStream_t faulted_stream = nullptr;

}  // namespace

extern "C" {

cudaError_t __real_cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream);
cudaError_t __real_cudaMalloc(void** memory, size_t size);
cudaError_t __real_cudaFree(void* memory);

// The work is queued all the same, so that there is something to drain.
cudaError_t __wrap_cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  const cudaError_t status = __real_cudaGraphLaunch(graph, stream);
  if (--launches_left != 0) return status;
  for (int i = 0; i < 200; ++i) __real_cudaGraphLaunch(graph, stream);
  faulted_stream = stream;
  return cudaErrorECCUncorrectable;
}

cudaError_t __wrap_cudaMalloc(void** memory, size_t size) {
  if (--allocations_left == 0) return cudaErrorMemoryAllocation;
  const cudaError_t status = __real_cudaMalloc(memory, size);
  live_allocations += status == cudaSuccess ? 1 : 0;
  return status;
}

cudaError_t __wrap_cudaFree(void* memory) {
  --live_allocations;
  return __real_cudaFree(memory);
}
}

namespace isobit::test {
namespace {

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  cudaMemGetInfo(&free, &total);
  return free;
}

void run_into_a_fault(const TestModel& model) {
  const auto engine = model.engine({.backend = "cuda", .sequences = 3});
  Session first = engine->open_session();
  Session second = engine->open_session();
  second.submit({.prompt = {4, 5}, .max_tokens = 9});
  launches_left = 3;
  EXPECT_FAILS(first.generate({.prompt = {1, 2, 3}, .max_tokens = 9}), "ECC");
  EXPECT_EQ(cudaStreamQuery(faulted_stream), cudaSuccess) << "the stream was not drained";
  EXPECT_EQ(first.result().tokens.size(), 2);
  EXPECT_EQ(second.result().finish_reason, FinishReason::error);

  EXPECT_FAILS(engine->step(), "stopped after a device error: CUDA failed while starting a step");
  EXPECT_THROW(engine->open_session(), DeviceError);
  EXPECT_THROW(first.fork(), DeviceError);
  EXPECT_FAILS(second.submit({.prompt = {1}}), "ECC");
  EXPECT_GT(live_allocations, 0);
}

TEST(GpuFault, PoisonsTheEngineAndLeaksNothing) {
  SKIP_WITHOUT_GPU();
  const TestModel model;
  // The first time also loads the kernels, which stay.
  run_into_a_fault(model);
  const size_t free_before = free_bytes();
  for (int i = 0; i < 5; ++i) run_into_a_fault(model);
  EXPECT_EQ(live_allocations, 0);
  EXPECT_EQ(free_bytes(), free_before);
  EXPECT_TRUE(model.logits({1, 2}, 3, {.backend = "cuda"}) == model.logits({1, 2}, 3));
}

TEST(GpuFault, AFailedAllocationLeaksNothing) {
  SKIP_WITHOUT_GPU();
  const TestModel model;
  for (const int failing : {1, 10, 30, 50}) {
    allocations_left = failing;
    EXPECT_FAILS(model.engine({.backend = "cuda"}), "out of memory");
    EXPECT_EQ(live_allocations, 0);
  }
}

}  // namespace
}  // namespace isobit::test
