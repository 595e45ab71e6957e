#include "weights/requantize.h"

#include <algorithm>
#include <mutex>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/float_mode.h"
#include "formats/encode.h"
#include "formats/paired_mxfp4.h"
#include "weights/weight_loader.h"

namespace isobit {
namespace {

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
