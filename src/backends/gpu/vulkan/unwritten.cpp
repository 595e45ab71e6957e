// What has no shader yet fails by name. Any other definition takes the place of these.

#include "backends/gpu/vulkan/calls.h"
#include "base/fail.h"

namespace isobit::gpu::vulkan {

#define UNWRITTEN(Call) [[gnu::weak]] void record(Recorder&, const Call&) { fail("Vulkan has no " #Call " yet"); }
UNWRITTEN(call::Embed)
UNWRITTEN(call::Rotations)
UNWRITTEN(call::Route)
UNWRITTEN(call::GroupByExpert)
UNWRITTEN(call::MultiplyQuantized)
UNWRITTEN(call::MultiplyExperts)
UNWRITTEN(call::MultiplyFloats)
UNWRITTEN(call::MultiplyLong)
UNWRITTEN(call::QuantizeLong)
UNWRITTEN(call::ActivateLong)
UNWRITTEN(call::NormalizeLong)
UNWRITTEN(call::Copy)
UNWRITTEN(call::Select)
UNWRITTEN(call::Add)
UNWRITTEN(call::Scale)
UNWRITTEN(call::Columns)
UNWRITTEN(call::Activate)
UNWRITTEN(call::MixExperts)
UNWRITTEN(call::RmsNorm)
UNWRITTEN(call::LayerNorm)
UNWRITTEN(call::PrepareHeads)
UNWRITTEN(call::AttendByTiles)
UNWRITTEN(call::AttendByBlocks)
UNWRITTEN(call::Convolve)
UNWRITTEN(call::DeltaNet)
UNWRITTEN(call::Draw)
UNWRITTEN(LogprobArgs)

[[gnu::weak]] size_t slice_sums_floats(const Device& device) { return size_t{1 << 16} * device.compute_units; }
[[gnu::weak]] bool multiplies_few_pairs(const Device&) { return false; }
[[gnu::weak]] std::vector<uint32_t> probe_arithmetic(const Device&, const RunOnce&) { return {}; }

}  // namespace isobit::gpu::vulkan
