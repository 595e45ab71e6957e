#pragma once

// What the host asks of the shaders.

#include "backends/gpu/plan/calls.h"
#include "backends/gpu/plan/logprobs.h"
#include "backends/gpu/vulkan/recorder.h"

namespace isobit::gpu::vulkan {

void record(Recorder& recorder, const call::Embed& call);
void record(Recorder& recorder, const call::Rotations& call);
void record(Recorder& recorder, const call::Route& call);
void record(Recorder& recorder, const call::GroupByExpert& call);
void record(Recorder& recorder, const call::MultiplyQuantized& call);
void record(Recorder& recorder, const call::MultiplyExperts& call);
void record(Recorder& recorder, const call::MultiplyFloats& call);
void record(Recorder& recorder, const call::MultiplyLong& call);
void record(Recorder& recorder, const call::QuantizeLong& call);
void record(Recorder& recorder, const call::ActivateLong& call);
void record(Recorder& recorder, const call::NormalizeLong& call);
void record(Recorder& recorder, const call::Copy& call);
void record(Recorder& recorder, const call::Select& call);
void record(Recorder& recorder, const call::Add& call);
void record(Recorder& recorder, const call::Scale& call);
void record(Recorder& recorder, const call::Columns& call);
void record(Recorder& recorder, const call::Activate& call);
void record(Recorder& recorder, const call::MixExperts& call);
void record(Recorder& recorder, const call::RmsNorm& call);
void record(Recorder& recorder, const call::LayerNorm& call);
void record(Recorder& recorder, const call::PrepareHeads& call);
void record(Recorder& recorder, const call::AttendByTiles& call);
void record(Recorder& recorder, const call::AttendByBlocks& call);
void record(Recorder& recorder, const call::Convolve& call);
void record(Recorder& recorder, const call::DeltaNet& call);
void record(Recorder& recorder, const call::Draw& call);
void record(Recorder& recorder, const LogprobArgs& call);

// The room that quantized matmuls want in MatMulArgs::slice_sums.
size_t slice_sums_floats(const Device& device);

// Copies `data` to the device, runs what `record` dispatches with its address, and copies it back.
using RunOnce = std::function<void(std::span<std::byte> data,
                                   const std::function<void(Recorder&, Address)>& record)>;
// Finds Device::arithmetic. Until then, shaders have those constants' defaults.
std::vector<uint32_t> probe_arithmetic(const Device& device, const RunOnce& run);

}  // namespace isobit::gpu::vulkan
