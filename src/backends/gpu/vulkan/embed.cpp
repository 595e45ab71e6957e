#include "backends/gpu/vulkan/calls.h"
#include "backends/gpu/vulkan/long_rows.h"
#include "backends/gpu/vulkan/row_args.h"
#include "backends/gpu/vulkan/weights.h"
#include "formats/long_rows.h"

namespace isobit::gpu::vulkan {
namespace {

#include "backends/gpu/vulkan/shaders/embed_args.h"

}  // namespace

void record(Recorder& recorder, const call::Embed& call) {
  const DeviceMatrix& table = call.table;
  if (has_long_rows(table.type)) return embed_long_rows(recorder, call);
  const TypeInfo& type = type_info(table.type);
  const int float_bytes = type.quantized ? 0 : type.block_bytes;
  recorder.dispatch(
      {.shader = "embed",
       .constants = weight_constants(table.type, {float_bytes, table.type == TensorType::bf16}),
       .groups = {call.rows.count, divide_up(table.columns, 4 * kEmbedInvocations)},
       .work = 1.0 * call.rows.count * table.columns},
      EmbedArgs{step_args(call.rows), table.data, table.block_scales,
                weight_tables(recorder, table.type), call.out, table.columns, table.steps,
                call.by == op::Embed::By::position, call.by == op::Embed::By::segment});
}

}  // namespace isobit::gpu::vulkan
