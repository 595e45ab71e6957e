#include "backends/self_check.h"

#include <numeric>

#include "backends/first_difference.h"
#include "backends/reference/reference_backend.h"
#include "base/fail.h"
#include "formats/q8_0.h"
#include "graph/builder.h"

namespace isobit {
namespace {

constexpr int kWidth = 64;
// Two slices, so that their order counts.
constexpr int kHidden = 288;
constexpr int kStepSizes[] = {19, 1};

// Random codes, with scales from 2^-9 to 2^-8.
std::vector<uint8_t> make_blocks() {
  std::vector<uint8_t> bytes(row_bytes(TensorType::q8_0, kHidden) * (kWidth + 1));
  for (size_t at = 0; at < bytes.size(); ++at) {
    const auto random = static_cast<uint8_t>(mix64(at + 1));
    bytes[at] = at % Q8_0::kBytes == 1 ? 0x18 | (random & 3) : random;
  }
  return bytes;
}

Graph make_layer(const uint8_t* blocks) {
  GraphBuilder builder;
  // Each weight starts one block after the last.
  const auto weight = [&](const char* name, int rows, int columns) {
    return Weight{name, TensorType::q8_0, rows, columns, blocks += Q8_0::kBytes};
  };
  const int rope = builder.add_rope_table({RopePairing::halves, {0.159, 0.0503, 0.00159}});
  const Value x = builder.embed(weight("embedding", kWidth, kWidth));
  const Value normed = builder.rms_norm(x, std::vector<float>(kWidth, 0.7f), 1e-5f);
  const Value keys = builder.matmul(weight("keys", kWidth, kWidth), normed);
  const Value queries = builder.matmul(weight("queries", kWidth, kWidth), normed);
  const int cache = builder.store_kv(builder.rope(keys, rope, kWidth), normed, kWidth);
  const Value mixed =
      builder.add(x, builder.attend(builder.rope(queries, rope, kWidth), cache, 0.125f));
  const Value gates = builder.matmul(weight("gates", kHidden, kWidth), mixed);
  return builder.finish(
      {builder.matmul(weight("down", kWidth, kHidden), builder.swiglu(gates, gates))});
}

}  // namespace

void run_self_check(const Backend& backend, const FunctionOptions& function) {
  const std::vector<uint8_t> blocks = make_blocks();
  std::vector<Token> tokens(kStepSizes[0] + kStepSizes[1]);
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto difference = find_first_difference(make_layer(blocks.data()), function, backend,
                                                *make_reference_backend(), tokens, kStepSizes);
  if (difference) {
    fail(backend.name(), " (", backend.device(), ") failed the self-check and will not be used; ",
         "it differs from the reference at ", describe(*difference));
  }
}

}  // namespace isobit
