#include "store/convert.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "store/disk.h"
#include "store/limits.h"
#include "store/progress.h"

namespace isobit::store {
namespace {

// Norms stay exact, and rows that are not whole blocks cannot be quantized.
const Encoder& encoder_for(const TensorRule& rule, const Encoder& wanted) {
  if (rule.shape.size() == 1) return encoder_named("F32");
  if (rule.shape.back() % type_info(wanted.type).block_weights != 0) return encoder_named("F16");
  return wanted;
}

int64_t row_count(const TensorRule& rule) { return rule.shape.size() == 1 ? 1 : rule.shape[0]; }

int64_t source_row(const TensorRule& rule, int64_t row) {
  const int64_t head = rule.interleaved_head;
  if (head == 0) return row;
  const int64_t within = row % head;
  return row - within + within / 2 + within % 2 * (head / 2);
}

void stream_tensor(const TensorRule& rule, const SourceTensor& tensor, const Encoder& encoder,
                   const gguf::ByteSink& sink, const WeightsDone& done) {
  constexpr size_t kBatchBytes = 4 << 20;
  const int64_t columns = rule.shape.back();
  const size_t stride = row_bytes(tensor.type, columns);
  const auto batch_rows = std::max<int64_t>(1, kBatchBytes / stride);
  std::vector<float> weights(columns);
  std::vector<uint8_t> encoded(row_bytes(encoder.type, columns));
  const std::string context = "tensor " + quote(rule.source);
  for (int64_t first = 0; first < row_count(rule); first += batch_rows) {
    const int64_t end = std::min(first + batch_rows, row_count(rule));
    for (int64_t row = first; row < end; ++row) {
      decode_row(tensor.type, &tensor.data[source_row(rule, row) * stride], weights);
      with_context(context, [&] { encoder.encode(weights, encoded.data()); });
      sink(encoded);
    }
    if (tensor.mapping != nullptr) tensor.mapping->release(tensor.mapping->bytes());
    done((end - first) * stride);
  }
}

void refuse_leftovers(const Plan& plan, const SourceTensors& tensors) {
  std::set<std::string_view> planned;
  for (const TensorRule& rule : plan.rules) planned.insert(rule.source);
  for (const auto& [name, tensor] : tensors) {
    // Old checkpoints saved this table, which follows from the config.
    if (planned.contains(name) || name.ends_with(".rotary_emb.inv_freq")) continue;
    fail("tensor ", quote(name), " has no place in the model that config.json describes");
  }
}

}  // namespace

void add_weights(Plan& plan, const SourceTensors& tensors, const Encoder& encoder,
                 const WeightsDone& done) {
  plan.writer.set_u32("general.file_type", encoder.file_type);
  plan.writer.set_u32("general.quantization_version", 2);
  for (const TensorRule& rule : plan.rules) {
    const auto found = tensors.find(rule.source);
    if (found == tensors.end()) {
      if (rule.optional) continue;
      fail("tensor ", quote(rule.source), " is missing");
    }
    const SourceTensor& tensor = found->second;
    if (tensor.shape != rule.shape) {
      fail("tensor ", quote(rule.source), ": expected the shape [", join(rule.shape),
           "] from config.json, found [", join(tensor.shape), "]");
    }
    const Encoder& chosen = encoder_for(rule, encoder);
    plan.writer.add_tensor(rule.target, chosen.type, {rule.shape.rbegin(), rule.shape.rend()},
                           [rule, tensor, chosen, done](const gguf::ByteSink& sink) {
                             stream_tensor(rule, tensor, chosen, sink, done);
                           });
  }
  refuse_leftovers(plan, tensors);
}

bool is_conversion_input(std::string_view file_name) {
  return file_name.ends_with(".safetensors") || file_name == kShardIndexFile ||
         std::count(kSourceFileNames.begin(), kSourceFileNames.end(), file_name) > 0;
}

uint64_t converted_size(const Plan& plan, const Encoder& encoder) {
  double size = 0;  // a config may claim sizes that overflow an integer
  for (const TensorRule& rule : plan.rules) {
    if (rule.optional) continue;
    const size_t row_size = row_bytes(encoder_for(rule, encoder).type, rule.shape.back());
    size += static_cast<double>(row_size) * row_count(rule);
  }
  return std::min<double>(size, kMaxFileBytes);
}

void convert_folder(const std::filesystem::path& folder, const std::string& name,
                    const Encoder& encoder, const std::filesystem::path& out_path) {
  with_context("cannot convert " + name, [&] {
    Plan plan = plan_conversion(SourceFiles::read(folder));
    plan.writer.set_text("general.name", name);
    const Checkpoint checkpoint(folder);
    uint64_t total = 0;
    for (const auto& entry : checkpoint.tensors()) total += entry.second.data.size();
    const std::string_view type_name = type_info(encoder.type).name;
    Progress progress(concat("converting ", name, " to ", type_name), total);
    uint64_t done = 0;
    add_weights(plan, checkpoint.tensors(), encoder,
                [&](uint64_t bytes) { progress.show(done += bytes); });
    require_free_space(out_path.parent_path(), converted_size(plan, encoder));

    const auto unquantized = std::count_if(plan.rules.begin(), plan.rules.end(), [&](auto& rule) {
      return rule.shape.size() > 1 && checkpoint.tensors().contains(rule.source) &&
             encoder_for(rule, encoder).type != encoder.type;
    });
    if (unquantized > 0) {
      log_line(unquantized, " tensors will be F16: their rows are not whole ", type_name,
               " blocks");
    }
    plan.writer.save(out_path);
  });
}

}  // namespace isobit::store
