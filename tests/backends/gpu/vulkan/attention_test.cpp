// How attention shares out its work, on devices that CI does not have.

#include "backends/gpu/vulkan/calls.h"
#include "support/testing.h"

namespace isobit::gpu::vulkan {
namespace {

Device card(int shared_bytes = 48 << 10) {
  return {.compute_units = 132,
          .subgroup_size = 32,
          .least_subgroup_size = 32,
          .shared_bytes = shared_bytes,
          .matrix_sizes = {{16, 16, 32}}};
}

template <class Kind>
std::vector<Recorder::Entry> dispatches(const Device& device, const Kind& call) {
  Recorder recorder(device, nullptr);
  record(recorder, call);
  return {recorder.entries().begin(), recorder.entries().end()};
}

call::AttendByBlocks prefill(int rows, int spans, size_t most_items = 4096, int head_size = 128) {
  return {{.rows = {.count = rows, .blocks = 8},
           .kv = {.heads = 8, .head_size = head_size},
           .heads = 32},
          spans,
          most_items};
}

TEST(VulkanAttention, CountsWorkByDepth) {
  const double shallow = dispatches(card(), prefill(512, 1)).front().work;
  EXPECT_GE(shallow, 512.0 * 32 * kSpanKeys * 2 * 128);
  EXPECT_EQ(dispatches(card(), prefill(512, 64)).front().work, 64 * shallow);
}

TEST(VulkanAttention, TakesTheSpansOfFewRowsSideBySideIfTheirSumsFit) {
  const auto apart = dispatches(card(), prefill(32, 64, size_t{32} * 64));
  ASSERT_EQ(apart.size(), 2);
  EXPECT_EQ(apart.front().groups.z, 64);
  EXPECT_EQ(dispatches(card(), prefill(32, 64, size_t{32} * 64 - 1)).size(), 1);
  EXPECT_EQ(dispatches(card(), prefill(512, 4)).size(), 1);
}

TEST(VulkanAttention, UsesMatricesOnlyWhereSharedMemoryHoldsThem) {
  const call::AttendByBlocks large_heads = prefill(512, 1, 4096, kMaxHeadSize);
  EXPECT_EQ(dispatches(card(), large_heads).front().shader, "attend_by_blocks_matrices");
  EXPECT_EQ(dispatches(card(32 << 10), large_heads).front().shader, "attend_by_blocks");
}

TEST(VulkanAttention, RefusesAScaleThatCouldMakeAQuerysSubnormal) {
  const auto queries = [](float scale) {
    return call::PrepareHeads{128, {}, {.rows = {.count = 1}, .heads = 1, .softmax_scale = scale}};
  };
  EXPECT_EQ(dispatches(card(), queries(0x1p-50f)).size(), 1);
  EXPECT_FAILS(dispatches(card(), queries(0x1p-51f)), "attention scale of at least 2^-50");
}

}  // namespace
}  // namespace isobit::gpu::vulkan
