#include "os/gpu_nodes.h"

#include "support/testing.h"

namespace isobit::test {
namespace {

TEST(GpuNodes, AreThoseThatCanCompute) {
  for (const char* node : {"dev/dri/renderD128", "dev/nvidiactl", "dev/dxg"}) {
    const TempDir root;
    EXPECT_FALSE(has_gpu_node(root.path()));
    // A server's console has only this.
    root.write("dev/dri/card0", "");
    EXPECT_FALSE(has_gpu_node(root.path()));
    root.write(node, "");
    EXPECT_TRUE(has_gpu_node(root.path())) << node;
  }
}

}  // namespace
}  // namespace isobit::test
