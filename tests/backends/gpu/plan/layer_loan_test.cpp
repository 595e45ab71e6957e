#include "backends/gpu/plan/layer_loan.h"

#include "graph/builder.h"
#include "support/testing.h"

namespace isobit::gpu {
namespace {

using Stretches = std::vector<LayerLoan::Stretch>;

// Six experts of 64 rows, of which a row takes two.
Graph one_matrix() {
  GraphBuilder g;
  const Value x = g.input(32);
  const Value route = g.route(g.columns(x, 0, 6, 32), 2);
  return g.finish(
      {g.mix_experts(g.expert_matmul({"up", TensorType::q8_0, 6 * 64, 32}, x, route), route)});
}

TEST(LayerLoan, GivesEachRowOfTheExpertsInUseOnce) {
  const Graph graph = one_matrix();
  const int last = static_cast<int>(graph.nodes.size()) - 1;
  LayerLoan loan(graph, {last - 1, last});
  // Before any routes, any expert may be used.
  EXPECT_EQ(loan.take_rows(0, 96), (Stretches{{0, 96}}));

  // Each row has its two experts, and then their weights.
  loan.read_routes(std::vector<float>{1, 2, 0, 3, 2, 4, 5, 5});
  EXPECT_EQ(loan.take_rows(0, 128), (Stretches{{96, 96}, {256, 32}}));
  EXPECT_EQ(loan.take_rows(0, 128), (Stretches{{288, 32}}));
  EXPECT_EQ(loan.take_rows(0, 128), Stretches{});

  loan.reset();
  EXPECT_EQ(loan.take_rows(0, 999), (Stretches{{64, 128}, {256, 64}}));
}

}  // namespace
}  // namespace isobit::gpu
