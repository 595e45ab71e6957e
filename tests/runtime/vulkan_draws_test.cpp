// Draws, row hashes and logprobs on a Vulkan device, against the host's.

#include <set>

#include "runtime/odd_logits.h"
#include "support/gpu.h"

namespace isobit::test {
namespace {

class VulkanDraws : public ::testing::Test {
 protected:
  void SetUp() override {
    if (gpu_backend() != std::string_view("vulkan")) GTEST_SKIP() << "set ISOBIT_TEST_GPU=vulkan";
    backend_ = make_backend({.backend = "vulkan"});
  }

  // The last has more parts than a workgroup has invocations.
  static constexpr int kVocabularies[] = {300, 5003, 140001};

  // What the device draws from each row of `logits`.
  struct Drawer {
    Drawer(const Backend& backend, int vocabulary, int rows) {
      GraphBuilder builder;
      program =
          backend.load(builder.finish({builder.input(vocabulary)}), {}, {rows, rows, 1, rows});
      const SequenceId sequence = program->sequences().open();
      for (int row = 0; row < rows; ++row) {
        batch.rows.push_back({0, row, sequence});
        batch.wanted.push_back(row);
      }
    }

    void run(std::span<const float> logits, const Draw& draw) {
      batch.inputs = {logits};
      batch.draws.assign(batch.rows.size(), draw);
      program->sequences().commit(batch.rows[0].sequence, 0);
      program->run(batch);
    }

    std::unique_ptr<Program> program;
    Batch batch;
  };

  std::unique_ptr<Backend> backend_;
};

TEST_F(VulkanDraws, FindTheBestOfAnyRow) {
  for (const int vocabulary : {900, 5003})
    expect_host_draws_and_logprobs(*backend_, vocabulary, {0, 1, 2, 40, 128});
}

TEST_F(VulkanDraws, AreTheHostsWithAnySettings) {
  Random random(1);
  for (const int vocabulary : kVocabularies) {
    const std::vector<float> logits = odd_logits(vocabulary);
    const int rows = static_cast<int>(logits.size()) / vocabulary;
    Drawer drawer(*backend_, vocabulary, rows);
    Sampler sampler(vocabulary);
    std::set<Token> different;
    for (int attempt = 0; attempt < (vocabulary > 100000 ? 2 : 18); ++attempt) {
      std::vector<Adjustment> adjustments;
      // Huge biases swallow the logits, which makes ties.
      const float biases[] = {-infinity(), attempt % 8 == 1 ? 1e9f : 2, 0};
      for (int i = 0; i < 99 && attempt % 4 == 1; ++i)
        adjustments.push_back({i * (vocabulary / 100), biases[i % 3], 1.3f, i % 2 * 0.5f});
      const int top_ks[] = {0, 40, 1, 5000, 2, 299};
      const Draw draw = {
          {random(), top_ks[attempt % 6], attempt % 5 == 4 ? 1 : uniform(random, 0, 1),
           random() % 2 == 0 ? 0 : uniform(random, 0, 0.3f), uniform(random, 0.1f, 3)},
          adjustments};
      drawer.run(logits, draw);
      for (int row = 0; row < rows; ++row) {
        const auto own = std::span(logits).subspan(size_t{1} * row * vocabulary, vocabulary);
        const HashedDraw drawn = drawer.program->drawn(row).value_or(HashedDraw{0, -1});
        EXPECT_EQ(drawn.token, sampler.draw(own, draw))
            << vocabulary << ' ' << attempt << ' ' << row;
        EXPECT_EQ(drawn.row_hash, checked_row_hash(own));
        different.insert(drawn.token);
      }
    }
    EXPECT_GT(different.size(), rows);
  }
}

TEST_F(VulkanDraws, LeaveARowThatCannotBeDrawnToTheHost) {
  Drawer drawer(*backend_, 3, 1);
  const auto draws = [&](std::vector<float> logits, std::vector<Adjustment> adjustments) {
    drawer.run(logits, {{0, 0, 1, 0, 1}, adjustments});
    return drawer.program->drawn(0).has_value();
  };
  const auto ban = [](int token) { return Adjustment{token, -infinity(), 1, 0}; };
  EXPECT_TRUE(draws({1, 2, 3}, {ban(0), ban(2)}));
  EXPECT_FALSE(draws({1, 2, 3}, {ban(0), ban(1), ban(2)}));
  EXPECT_FALSE(draws({1, 2, 3e38f}, {{2, 3e38f, 1, 0}}));
  for (const float bad : {quiet_nan(), infinity(), -infinity()}) {
    EXPECT_FALSE(draws({1, bad, 3}, {}));
    EXPECT_FALSE(draws({1, bad, 3}, {ban(1)}));
  }
}

}  // namespace
}  // namespace isobit::test
