#pragma once

#include <concepts>

#include "gguf/file.h"
#include "isobit/engine.h"
#include "support/gpu.h"
#include "support/random_model.h"

namespace isobit::test {

inline std::vector<Token> random_tokens(uint64_t seed, int count) {
  Random random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(1 + random() % 299);
  return tokens;
}

inline std::vector<Token> joined(std::vector<Token> start, const std::vector<Token>& end) {
  start.insert(start.end(), end.begin(), end.end());
  return start;
}

// A request that keeps the bits of every row of logits.
inline Request recorded(std::vector<Token> prompt, int max_tokens, std::vector<uint32_t>& bits) {
  Request request = {
      .prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.seed = 7}};
  request.on_token = [&bits](const Drawn& drawn) {
    for (const float logit : drawn.logits()) bits.push_back(bits_of(logit));
    return true;
  };
  return request;
}

// A random model in memory, or a file. Its engines run on the CPU unless told otherwise.
class TestModel {
 public:
  explicit TestModel(const ModelShape& shape = {}) : TestModel(random_model_writer(shape)) {}
  // A template, so that a braced shape is never taken for a writer.
  template <std::same_as<gguf::Writer> Writer>
  explicit TestModel(const Writer& writer)
      : bytes_(writer.to_bytes()), file_(std::make_shared<const gguf::File>(bytes_, "test")) {}
  explicit TestModel(const char* path) : file_(std::make_shared<const gguf::File>(path)) {}

  std::unique_ptr<Engine> engine(ScheduleOptions schedule = {},
                                 const FunctionOptions& function = {}) const {
    if (schedule.backend == "auto") schedule.backend = "cpu";
    return std::make_unique<Engine>(file_, EngineOptions{function, schedule});
  }

  std::vector<uint32_t> logits(const std::vector<Token>& prompt, int max_tokens,
                               const ScheduleOptions& schedule = {},
                               const FunctionOptions& function = {}) const {
    std::vector<uint32_t> bits;
    engine(schedule, function)->open_session().generate(recorded(prompt, max_tokens, bits));
    return bits;
  }

  // For a Q8_0 model.
  void make_token_0_nan() {
    bytes_[file_->tensors().at("token_embd.weight").data.data() - bytes_.data() + 1] = 0x7e;
  }

 private:
  std::vector<uint8_t> bytes_;
  std::shared_ptr<const gguf::File> file_;
};

}  // namespace isobit::test
