#include "backends/gpu/vulkan/choice.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "formats/random_weights.h"
#include "graph/builder.h"

namespace isobit::gpu::vulkan {

Claim claim_of(const Device& device, const ScheduleOptions& schedule) {
  if (schedule.backend != "auto" || device.kind == Device::Kind::discrete) return Claim::outright;
  if (device.kind == Device::Kind::software) return Claim::none;
  if (schedule.gpu_layers > 0 || !schedule.device.empty()) return Claim::outright;
  return device.has_fast_dots ? Claim::if_faster_than_cpu : Claim::none;
}

double trial_seconds(const Backend& backend) {
  constexpr int kWidth = 4096;
  constexpr int kMatrices = 4;  // more than most processors' caches hold
  constexpr int kPromptRows = 64;
  constexpr TensorType kType = TensorType::q8_0;
  // Each matrix starts a row after the last, so they can share their bytes until they are packed.
  Random random(1);
  const std::vector<uint8_t> row = random_weights(random, kType, 1, kWidth);
  std::vector<uint8_t> bytes;
  for (int i = 0; i < kWidth + kMatrices; ++i) bytes.insert(bytes.end(), row.begin(), row.end());
  GraphBuilder builder;
  const Value x = builder.input(kWidth);
  Value sum = x;
  for (int i = 0; i < kMatrices; ++i)
    sum = builder.add(sum,
                      builder.matmul({"trial", kType, kWidth, kWidth, &bytes[i * row.size()]}, x));
  const auto program =
      backend.load(builder.finish({sum}), {}, {kPromptRows, kPromptRows, 1, kPromptRows});
  const SequenceId sequence = program->sequences().open();
  const std::vector<float> input = random_floats(random, kPromptRows * kWidth);

  // The first step compiles, and wakes the device.
  const auto best_seconds = [&](int rows, int steps) {
    Batch batch = {.inputs = {std::span(input).first(rows * size_t{kWidth})}};
    for (int position = 0; position < rows; ++position) {
      batch.rows.push_back({0, position, sequence, false});
      batch.wanted.push_back(position);
    }
    double best = infinity();
    for (int step = 0; step < steps; ++step) {
      program->sequences().commit(sequence, 0);
      const Stopwatch clock;
      program->run(batch);
      best = std::min(best, clock.seconds());
    }
    return best;
  };
  const double prompt = best_seconds(kPromptRows, 3) * 512 / kPromptRows;
  return prompt + 128 * best_seconds(1, 6);
}

}  // namespace isobit::gpu::vulkan
