// exact.glsl against the CPU, on every Vulkan device here.

#include <algorithm>

#include "backends/gpu/vulkan/arithmetic_probe.h"
#include "backends/gpu/vulkan/host/gpu.h"
#include "support/testing.h"

namespace isobit::gpu::vulkan {
namespace {

constexpr uint32_t kSubnormalBits =
    kSubnormalFmaBit | kSubnormalSumsBit | kSubnormalComparisonsBit | kSubnormalHalvesBit;

class VulkanArithmetic : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const Card& card : find_cards().found) {
      if (card.problem.empty()) gpus_.emplace_back(Gpu::open(card))->probe();
    }
    if (gpus_.empty()) GTEST_SKIP() << "there is no Vulkan device here";
  }

  static RunOnce runner(Gpu& gpu) { return std::bind_front(&Gpu::run_once, &gpu); }
  static uint32_t found_bits(const Gpu& gpu) { return gpu.card().device.arithmetic.at(0); }

  std::vector<std::shared_ptr<Gpu>> gpus_;
};

TEST_F(VulkanArithmetic, IsExactInEveryModeThatTheDeviceAllows) {
  const std::vector<ArithmeticCase> cases = arithmetic_cases(1 << 16);
  for (const auto& gpu : gpus_) {
    const uint32_t found = found_bits(*gpu);
    for (const uint32_t bits : std::set{found, found & ~kSubnormalBits, 0u}) {
      EXPECT_EQ(check_arithmetic(runner(*gpu), bits, cases, true).text, "")
          << gpu->card().device.name << " with bits " << bits;
    }
  }
}

// So the probe gives up nothing for no reason, and the check above can fail.
TEST_F(VulkanArithmetic, IsWrongWithWhatTheProbeWithheld) {
  const std::vector<ArithmeticCase> cases = arithmetic_cases(4096);
  for (const auto& gpu : gpus_) {
    const ArithmeticFaults faults =
        check_arithmetic(runner(*gpu), kAllArithmeticBits, cases, false);
    EXPECT_EQ(faults.blamed, kAllArithmeticBits & ~found_bits(*gpu)) << faults.text;
  }
}

TEST_F(VulkanArithmetic, RefusesADeviceThatIsWrongInOneLastPlace) {
  Gpu& gpu = *gpus_[0];
  const RunOnce spoiled = [&](std::span<std::byte> data, const auto& record) {
    gpu.run_once(data, record);
    // The last case of the last function.
    data[data.size() - sizeof(float)] ^= std::byte{1};
  };
  EXPECT_FAILS(probe_arithmetic(gpu.card().device, spoiled), "cannot be made to compute exactly");
}

}  // namespace
}  // namespace isobit::gpu::vulkan
