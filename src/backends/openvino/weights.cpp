#include "backends/openvino/weights.h"

#include <cstring>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "base/front_end.h"
#include "base/log.h"
#include "formats/shared_scale.h"
#include "weights/requantize.h"

namespace isobit::openvino {
namespace {

// The CPU plugin reads the scales of this many rows at once, even past the last row.
constexpr int kRowBlock = 64;

// 0 if OpenVINO has nothing like the type.
int bits_of_type(TensorType type) {
  using enum TensorType;
  if (type == f16) return 16;
  if (type == q8_0 || type == q8_0_c) return 8;
  return type == q4_0 || type == q4_0_64 || type == q4_0_128 || type == q4_0_c ? 4 : 0;
}

// OpenVINO's groups are all alike, so a row that ends in a short run repeats its scales.
int group_of(const Weight& weight) {
  const int64_t run = int64_t{kGroupSize} * type_info(weight.type).blocks_per_scale;
  return run >= weight.columns ? weight.columns : std::gcd(static_cast<int>(run), weight.columns);
}

// GGUF pairs code i with code i + 16, and adds 8. OpenVINO pairs neighbours, in two's complement.
void reorder_nibbles(const uint8_t* block, uint8_t* out) {
  uint8_t stored[kGroupSize];
  Q4_0::unpack_codes(block, stored);
  for (int i = 0; i < kGroupSize / 2; ++i) out[i] = (stored[2 * i] | stored[2 * i + 1] << 4) ^ 0x88;
}

void split_row(const Weight& rows, int index, int bits, int group, uint8_t* codes,
               uint16_t* scales) {
  const int block_bytes = kGroupSize * bits / 8;
  const int blocks_per_scale = type_info(rows.type).blocks_per_scale;
  const uint8_t* next = rows.row(index);
  uint16_t scale = 0;
  for (int block = 0; block < rows.columns / kGroupSize; ++block) {
    if (block % blocks_per_scale == 0) {
      scale = load_u16(next);
      next += sizeof scale;
    }
    scales[block * kGroupSize / group] = scale;
    if (bits == 8) {
      std::memcpy(codes, next, block_bytes);
    } else {
      reorder_nibbles(next, codes);
    }
    next += block_bytes;
    codes += block_bytes;
  }
}

}  // namespace

void choose_device_types(Graph& graph) {
  std::set<std::string_view> widened;
  for (const Node& node : graph.nodes) {
    if (node.multiplied_weight() < 0) continue;
    Weight& weight = graph.weights[node.multiplied_weight()];
    // It is for integer arithmetic, and the device's is in floats.
    if (weight.type == TensorType::q16) {
      weight.type = weight.stored_type();
      weight.file_type.reset();
    }
    if (bits_of_type(weight.type) > 0) continue;
    const TypeInfo& type = type_info(weight.type);
    if (type.quantized && weight.mapping != nullptr) widened.insert(type.name);
    weight.file_type = weight.stored_type();
    weight.type = type.quantized ? TensorType::q8_0 : TensorType::f16;
  }
  if (widened.empty()) return;
  log_line("openvino has no ", join(widened), ", so those weights become Q8_0; ",
           option_name("requant"), " and ", option_name("embd"), " choose another format");
}

SplitWeight::SplitWeight(const Weight& weight, ThreadPool& pool)
    : bits(bits_of_type(weight.type)),
      group(bits == 16 ? weight.columns : group_of(weight)),
      rows(bits == 16 ? weight.rows : round_up(weight.rows, kRowBlock)) {
  const size_t code_bytes = static_cast<size_t>(weight.columns) * bits / 8;
  const size_t groups = weight.columns / group;
  codes = ReservedMemory(rows * code_bytes, "the weights");
  scales = ReservedMemory(rows * groups * sizeof(uint16_t), "the weights");
  constexpr int kRunWeights = 1 << 18;
  for_each_row_run(weight, divide_up(kRunWeights, weight.columns), pool, [&](int first, int count) {
    std::vector<uint8_t> scratch;
    const Weight run = rows_in_type(weight, first, count, scratch);
    for (int index = 0; index < count; ++index) {
      uint8_t* out = codes.data() + (first + index) * code_bytes;
      if (bits == 16) {
        std::memcpy(out, run.row(index), code_bytes);
      } else {
        split_row(run, index, bits, group, out, scales.data<uint16_t>() + (first + index) * groups);
      }
    }
  });
}

}  // namespace isobit::openvino
