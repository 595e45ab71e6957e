#include "backends/gpu/buffers.h"

#include <algorithm>

#include "backends/gpu/step_writer.h"
#include "formats/formats.h"
#include "graph/buffer_plan.h"

namespace isobit::gpu {
namespace {

constexpr size_t kFloatStepBytes = kWarp * sizeof(uint4);

DeviceMatrix make_matrix(const Weight& weight, DeviceMemory& memory) {
  DeviceMatrix matrix = {weight.type, weight.rows, weight.columns};
  visit_format(weight.type, [&]<class Format>(Format) {
    matrix.tiles = divide_up(weight.rows, Format::kQuantized ? kTileRows : kWarp);
    matrix.steps =
        divide_up(weight.columns, Format::kQuantized ? kStepWeights : 16 / Format::kBytes);
    const size_t steps = static_cast<size_t>(matrix.tiles) * matrix.steps;
    if constexpr (Format::kQuantized) {
      using Layout = WeightStep<Format>;
      const size_t scales_at = (steps + 1) * Layout::kBytes;
      const size_t scale_bytes = Layout::kHasBlockScales ? steps / 2 * 8 * sizeof(uint2) : 0;
      matrix.data = memory.take<uint8_t>(scales_at + scale_bytes);
      if (matrix.data != nullptr)
        matrix.block_scales = reinterpret_cast<uint2*>(matrix.data + scales_at);
    } else {
      matrix.data = memory.take<uint8_t>(steps * kFloatStepBytes);
    }
  });
  return matrix;
}

void clear(const Queue& queue, void* start, size_t bytes) {
  check(cudaMemsetAsync(start, 0, bytes, queue.stream), "clearing memory");
}

template <class Item>
void copy_in(const Queue& queue, Item* to, std::span<const Item> from) {
  check(cudaMemcpyAsync(to, from.data(), from.size_bytes(), cudaMemcpyHostToDevice, queue.stream),
        "copying the model to the device");
}

void upload_matrix(const Queue& queue, const Weight& weight, const DeviceMatrix& matrix,
                   DeviceMemory& staging_memory, std::span<uint8_t>& staging) {
  constexpr size_t kPieceBytes = size_t{16} << 20;
  const size_t stride = row_bytes(weight.type, weight.columns);
  const int piece_rows =
      std::clamp(static_cast<int>(kPieceBytes / stride) / kWarp, 1, 2048) * kWarp;
  if (const size_t size = std::min(piece_rows, weight.rows) * stride; size > staging.size()) {
    staging = {staging_memory.take<uint8_t>(size), size};
  }
  if (!type_info(weight.type).quantized) {
    clear(queue, matrix.data, kFloatStepBytes * matrix.tiles * matrix.steps);
  }
  for (int first = 0; first < weight.rows; first += piece_rows) {
    const int rows = std::min(piece_rows, weight.rows - first);
    // A copy from ordinary memory returns once that memory has been read.
    copy_in<uint8_t>(queue, staging.data(), {weight.row(first), rows * stride});
    weight.release(first, rows);
    pack_rows(queue, matrix, staging.data(), first, rows);
  }
}

}  // namespace

Buffers::Buffers(const Graph& graph, const FunctionOptions& function, const Limits& limits,
                 int multiprocessors, DeviceMemory::Mode mode)
    : memory(mode) {
  const auto offset = [](auto* start, size_t by) { return start == nullptr ? start : start + by; };
  const size_t most_rows = limits.rows;
  const bool wide = function.activations == ActivationWidth::int16;
  quantized_column_tiles = round_up(limits.rows * (wide ? 2 : 1), kColumnPadding) / kTileColumns;
  for (const Weight& weight : graph.weights) {
    const DeviceMatrix& matrix = matrices.emplace_back(make_matrix(weight, memory));
    if (!type_info(weight.type).quantized || quantized.contains(weight.columns)) continue;
    quantized[weight.columns] = {
        memory.take<ActivationStep>(quantized_column_tiles * matrix.steps + 1), matrix.steps, wide};
  }
  slice_sums = memory.take<float>(quantized.empty() ? 0 : slice_sums_floats(multiprocessors));

  const BufferPlan plan = plan_buffers(graph, limits, kFusedNodes);
  auto* values = memory.take<float>(plan.total);
  size_t query_vectors = 0;
  size_t query_heads = 0;
  size_t item_floats = 0;
  for (const Node& node : graph.nodes) {
    // Inputs all arrive before the first kernel, so they cannot share room.
    rows.push_back(std::holds_alternative<op::Input>(node.op)
                       ? memory.take<float>(most_rows * node.width)
                       : offset(values, plan.offsets[rows.size()]));
    gains.push_back(
        memory.take<float>(std::holds_alternative<op::RmsNorm>(node.op) ? node.width : 0));
    if (const auto* attend = std::get_if<op::Attend>(&node.op)) {
      const int size = graph.caches[attend->cache].head_size;
      const size_t heads = node.width / size;
      query_heads = std::max(query_heads, heads);
      query_vectors = std::max(query_vectors, heads * padded_head_size(size) / 8);
      item_floats = std::max(item_floats, heads * tile_sum_floats(size));
    }
  }
  queries = {memory.take<uint4>(most_rows * query_vectors),
             memory.take<float>(most_rows * query_heads)};
  tile_sums = memory.take<float>(StepWriter::most_items(limits) * item_floats);

  for (const RopeTable& table : graph.rope_tables) {
    turns.push_back(memory.take<double>(2 * table.pairs()));
    rotations.push_back(memory.take<Rotation>(most_rows * table.pairs()));
  }

  for (const KvCache& cache : graph.caches)
    page_bytes += cache.heads * kv_tile_bytes(cache.head_size);
  pages = memory.take<uint8_t>(PagedSequences::page_count(limits) * page_bytes);
  size_t in_page = 0;
  for (const KvCache& cache : graph.caches) {
    caches.push_back({offset(pages, in_page), page_bytes, cache.heads, cache.head_size});
    in_page += cache.heads * kv_tile_bytes(cache.head_size);
  }

  step_words = memory.take<int>(StepWriter::most_words(limits));
  const size_t parts = divide_up(graph.nodes[graph.outputs[0]].width, DrawArgs::kPartLogits);
  draw_parts = memory.take<ulonglong2>(limits.wanted_rows * parts);
}

void Buffers::upload(const Graph& graph, const Queue& queue) const {
  DeviceMemory staging_memory(DeviceMemory::Mode::allocate);
  std::span<uint8_t> staging;
  for (size_t index = 0; index < matrices.size(); ++index) {
    upload_matrix(queue, graph.weights[index], matrices[index], staging_memory, staging);
  }
  for (size_t index = 0; index < gains.size(); ++index) {
    const auto* norm = std::get_if<op::RmsNorm>(&graph.nodes[index].op);
    if (norm != nullptr) copy_in<float>(queue, gains[index], norm->gain);
  }
  for (size_t index = 0; index < turns.size(); ++index) {
    const RopeTable& table = graph.rope_tables[index];
    copy_in<double>(queue, turns[index], table.turns);
    copy_in<double>(queue, turns[index] + table.pairs(), table.long_turns);
  }
  for (const auto& entry : quantized) {
    const QuantizedRows& buffer = entry.second;
    clear(queue, buffer.data, quantized_column_tiles * buffer.steps * sizeof(ActivationStep));
  }
  check(cudaStreamSynchronize(queue.stream), "packing the weights");
}

}  // namespace isobit::gpu
