#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_weights.h"
#include "backends/op_suite/op_case.h"
#include "base/fail.h"
#include "formats/long_rows.h"
#include "support/testing.h"
#include "weights/cache_index.h"

namespace isobit::test {
namespace {

using namespace op_suite;

std::string packed_checksum(TensorType type, int rows, int columns) {
  ThreadPool pool(1);
  OpCase c("packing");
  const Weight weight =
      c.add_weight(type, rows, columns, random_weights(c.random, type, rows, columns));
  const Graph graph = c.builder.finish({c.builder.matmul(weight, c.builder.input(columns))});
  const cpu::PackedWeights packed(graph, cpu::portable::kernels().long_sums, pool);
  return concat(checksum(Bytes(packed.matrix(0).data, 2 * packed.matrix(0).panel_bytes)), ' ');
}

// Caches written by other builds are believed if their version is ours.
TEST(PackerVersion, ChangesWithThePackedBytes) {
  std::string sums;
  for (const TypeInfo& type : all_runnable_types()) sums += packed_checksum(type.type, 32, 512);
  EXPECT_EQ(concat(cpu::kPackerVersion, ": ", checksum(sums)), "cpu panels 1: 8231977469854687217");
}

TEST(PackerVersion, ChangesWithThePackedBytesOfLongRows) {
  std::string sums;
  for (const TensorType type : kLongRowTypes) sums += packed_checksum(type, 29, 576);
  EXPECT_EQ(concat(cpu::kPackerVersion, ": ", checksum(sums)), "cpu panels 1: 59286227160685680");
}

}  // namespace
}  // namespace isobit::test
