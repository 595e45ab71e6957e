#include "model_steps.h"

#include "backends/gpu/plan/planner.h"
#include "backends/gpu/vulkan/calls.h"
#include "backends/op_suite/op_case.h"
#include "formats/long_rows.h"

namespace isobit::gpu::vulkan {
namespace {

using op_suite::OpCase;

// The planner tells buffers apart by their addresses, and reads none.
class UnusedMemory final : public Memory {
 public:
  void* device_bytes(size_t bytes) override {
    return bytes == 0 ? nullptr : blocks_.emplace_back(new std::byte[bytes]).get();
  }
  void* host_bytes(size_t bytes) override { return device_bytes(bytes); }

 private:
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
};

void record_case(Recorder& recorder, const OpCase& c) {
  const Limits limits = op_suite::limits_of(c);
  UnusedMemory memory;
  const Buffers buffers(c.graph, c.function, limits, slice_sums_floats(recorder.device()), memory);
  PagedSequences sequences(
      c.graph, limits, [](Pool, int, int) {}, [](int, int) {});
  for (int i = 0; i < limits.sequences; ++i) sequences.open();
  StepWriter writer(c.graph, c.function.activations, limits, buffers.written_words, true);
  std::vector<int> lengths(limits.sequences);
  for (const auto& step : c.steps) {
    Batch batch;
    for (const op_suite::Run& run : step) {
      for (int i = 0; i < run.count; ++i) {
        batch.wanted.push_back(batch.count(RowSet::all));
        batch.rows.push_back({0, lengths[run.sequence]++, run.sequence});
      }
    }
    batch.draws.resize(batch.wanted.size());
    sequences.extend(batch);
    const Bucket bucket = writer.write(batch, sequences);
    for (const Call& call : Planner::plan(c.graph, buffers, bucket, true, true)) {
      std::visit(
          [&](const auto& each) {
            if constexpr (requires { record(recorder, each); }) record(recorder, each);
          },
          call);
    }
  }
}

// A layer of Llama 3.1 8B, or with experts one of Qwen3 30B-A3B.
OpCase layer(TensorType type, ActivationWidth activations, int experts,
             std::initializer_list<int> steps) {
  constexpr int kHead = 128;
  const int width = experts > 0 ? 2048 : 4096;
  const int hidden = experts > 0 ? 768 : 14336;
  OpCase c("layer");
  c.function.activations = activations;
  op_suite::set_steps(c, steps);
  GraphBuilder& g = c.builder;
  const auto norm = [&](Value x) { return g.rms_norm(x, std::vector<float>(width, 1), 1e-5f); };
  const auto weight = [&](TensorType format, int rows, int columns) {
    return c.add_weight(format, rows, columns, {});
  };
  const auto times = [&](int rows, Value x) { return g.matmul(weight(type, rows, g.width(x)), x); };
  const int table = g.add_rope_table({RopePairing::halves, std::vector<double>(kHead / 2, 0.1)});

  Value stream = g.embed(weight(type, kHead, width));
  Value x = norm(stream);
  const Value keys = times(8 * kHead, x);
  const Value values = times(8 * kHead, x);
  const Value queries = times(32 * kHead, x);
  const int cache = g.store_kv(g.rope(keys, table, kHead), values, kHead);
  stream = g.add(stream, times(width, g.attend(g.rope(queries, table, kHead), cache, 1)));
  x = norm(stream);
  const Value route =
      experts > 0 ? g.route(g.matmul(weight(TensorType::f32, experts, width), x), 8) : x;
  const auto project = [&](int rows, int columns, Value input) {
    return experts > 0 ? g.expert_matmul(weight(type, experts * rows, columns), input, route)
                       : times(rows, input);
  };
  const Value gates = project(hidden, width, x);
  const Value ups = project(hidden, width, x);
  const Value downs = project(width, hidden, g.swiglu(gates, ups));
  stream = g.add(stream, experts > 0 ? g.mix_experts(downs, route) : downs);
  c.graph = g.finish({times(32000, norm(stream))});
  return c;
}

}  // namespace

void record_model_steps(Recorder& recorder, bool all) {
  std::vector<TypeInfo> types;
  for (const TypeInfo& type : all_runnable_types()) types.push_back(type);
  for (const TensorType type : kLongRowTypes) types.push_back(type_info(type));
  for (const TypeInfo& type : types) {
    if (!all && type.quantized && type.type != TensorType::q4_k && !has_long_rows(type.type)) {
      record_case(recorder, layer(type.type, ActivationWidth::int8, 0, {1, 32, 512}));
      continue;
    }
    for (const auto activations : {ActivationWidth::int8, ActivationWidth::int16}) {
      for (const int experts : {0, 128})
        record_case(recorder,
                    layer(type.type, activations, experts, {1, 2, 4, 8, 16, 32, 64, 128, 512, 1}));
    }
  }
  for (const auto for_each_case :
       {op_suite::for_each_row_op_case, op_suite::for_each_recurrent_case,
        op_suite::for_each_attention_case, op_suite::for_each_long_neighbour_case})
    for_each_case([&](OpCase&& c) { record_case(recorder, c); });
  record(recorder, LogprobArgs{.vocabulary = 32000, .count = 1, .top_count = 5});
}

}  // namespace isobit::gpu::vulkan
