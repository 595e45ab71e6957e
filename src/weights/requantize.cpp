#include "weights/requantize.h"

#include <algorithm>
#include <mutex>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/float_mode.h"
#include "formats/encode.h"
#include "formats/long_rows.h"
#include "formats/paired_mxfp4.h"
#include "numerics/long_sums.h"
#include "weights/weight_loader.h"

namespace isobit {
namespace {

void change_type(Weight& weight, TensorType type) {
  const bool fits = has_long_rows(type)
                        ? weight.columns <= kLongestRow
                        : !type_info(type).quantized || weight.columns % kGroupSize == 0;
  // Its codes are for floats, and would only make a quantized matrix larger.
  if (type == TensorType::q16 && type_info(weight.type).quantized) return;
  if (weight.type == type || !fits) return;
  weight.file_type = weight.stored_type();
  weight.type = type;
}

void encode_rows(const Weight& weight, int first_row, int count, uint8_t* out) {
  if (weight.stored_type() == kPairedMxfp4 && weight.type == TensorType::mxfp4) {
    return unpair_blocks(weight.row(first_row), count * row_bytes(weight.type, weight.columns),
                         out);
  }
  std::vector<float> floats(weight.columns);
  for (int row = first_row; row < first_row + count;
       ++row, out += row_bytes(weight.type, weight.columns)) {
    decode_row(weight.stored_type(), weight.row(row), floats);
    try {
      encode_row(weight.type, floats, out);
    } catch (const Error& error) {
      fail("tensor ", quote(weight.name), ", row ", row, ": ", error.what());
    }
  }
}

size_t size_of(const Weight& weight) {
  return weight.rows * row_bytes(weight.type, weight.columns);
}

}  // namespace

void choose_weight_types(Graph& graph, const FunctionOptions& function, int vocabulary) {
  enum class Role { other, layer, table, output };
  std::vector<Role> roles(graph.weights.size());
  for (const Node& node : graph.nodes) {
    const auto* embed = std::get_if<op::Embed>(&node.op);
    if (embed != nullptr && embed->by == op::Embed::By::token) roles[embed->weight] = Role::table;
    if (const int weight = node.multiplied_weight(); weight >= 0) {
      roles[weight] = node.layer >= 0            ? Role::layer
                      : node.width == vocabulary ? Role::output
                                                 : Role::other;
    }
    // A router is small, and its errors change which experts run.
    const bool routes = std::holds_alternative<op::Route>(node.op);
    const int router = routes ? graph.nodes[node.inputs[0]].multiplied_weight() : -1;
    if (router >= 0) roles[router] = Role::other;
  }
  const bool requantizes = !function.requant.empty() && function.requant != "none";
  for (size_t index = 0; index < roles.size(); ++index) {
    Weight& weight = graph.weights[index];
    if (roles[index] == Role::layer && requantizes)
      change_type(weight, requant_type(function.requant));
    if (roles[index] != Role::table && roles[index] != Role::output) continue;
    const bool long_rows = requantizes && has_long_rows(requant_type(function.requant));
    if (!function.embedding.empty()) {
      change_type(weight, embedding_type(function.embedding));
    } else if (long_rows && roles[index] == Role::output) {
      change_type(weight, requant_type(function.requant));
    } else if (requantizes && !type_info(weight.type).quantized &&
               requant_type(function.requant) != TensorType::q16) {
      change_type(weight, TensorType::q8_0);
    }
  }
}

Weight rows_in_type(const Weight& weight, int first_row, int count, std::vector<uint8_t>& scratch) {
  if (!weight.file_type) return {{}, weight.type, count, weight.columns, weight.row(first_row)};
  scratch.resize(count * row_bytes(weight.type, weight.columns));
  encode_rows(weight, first_row, count, scratch.data());
  return {{}, weight.type, count, weight.columns, scratch.data()};
}

void for_each_row_run(const Weight& weight, int run_rows, ThreadPool& pool,
                      const std::function<void(int first_row, int count)>& work) {
  const StandardFloatMode float_mode;
  std::mutex mutex;
  std::exception_ptr failure;
  pool.for_each(divide_up(weight.rows, run_rows), [&](int run, int /*thread*/) {
    const int first = run * run_rows;
    const int count = std::min(run_rows, weight.rows - first);
    try {
      work(first, count);
    } catch (...) {
      const std::lock_guard lock(mutex);
      failure = std::current_exception();
    }
    weight.release(first, count);
  });
  if (failure) std::rethrow_exception(failure);
}

std::shared_ptr<const uint8_t> requantize_weights(Graph& graph) {
  WeightLoader::Recipe recipe = {"requantizing", "rows 1"};
  for (const Weight& weight : graph.weights) {
    if (!weight.file_type) continue;
    recipe.weights.push_back(weight);
    recipe.bytes += size_of(weight);
  }
  if (recipe.weights.empty()) return nullptr;
  const auto loader = WeightLoader::of(graph);
  auto rows = loader->load(recipe, [&](uint8_t* out) {
    constexpr int kRunWeights = 1 << 18;
    ThreadPool pool(loader->threads());
    for (const Weight& weight : recipe.weights) {
      for_each_row_run(
          weight, divide_up(kRunWeights, weight.columns), pool, [&](int first, int count) {
            encode_rows(weight, first, count, out + first * row_bytes(weight.type, weight.columns));
          });
      out += size_of(weight);
    }
  });
  const uint8_t* next = rows.get();
  for (Weight& weight : graph.weights) {
    if (!weight.file_type) continue;
    weight = {weight.name, weight.type, weight.rows, weight.columns, next};
    next += size_of(weight);
  }
  return rows;
}

}  // namespace isobit
