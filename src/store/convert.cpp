#include "store/convert.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "store/disk.h"
#include "store/limits.h"

namespace isobit::store {
namespace {

// `tensors` tells which optional rules apply; without it, none does.
TypeMix mix_for(const Plan& plan, const Encoder& wanted, const SourceTensors& tensors = {}) {
  std::vector<std::string> names;
  for (const TensorRule& rule : plan.rules) {
    if (!rule.optional || tensors.contains(rule.source)) names.push_back(rule.target);
  }
  return {wanted, names};
}

const Encoder& encoder_for(const TensorRule& rule, const TypeMix& mix) {
  return mix.encoder_for(rule.target, rule.shape.size(), rule.shape.back());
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
  RowEncoder rows(encoder, sink);
  const std::string context = "tensor " + quote(rule.source);
  for (int64_t first = 0; first < row_count(rule); first += batch_rows) {
    const int64_t end = std::min(first + batch_rows, row_count(rule));
    for (int64_t row = first; row < end; ++row) {
      decode_row(tensor.type, &tensor.data[source_row(rule, row) * stride], weights);
      with_context(context, [&] { rows.add(weights); });
    }
    with_context(context, [&] { rows.flush(); });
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
  const TypeMix mix = mix_for(plan, encoder, tensors);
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
    const Encoder& chosen = encoder_for(rule, mix);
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
  const TypeMix mix = mix_for(plan, encoder);
  for (const TensorRule& rule : plan.rules) {
    if (rule.optional) continue;
    const size_t row_size = row_bytes(encoder_for(rule, mix).type, rule.shape.back());
    size += static_cast<double>(row_size) * row_count(rule);
  }
  return std::min<double>(size, kMaxFileBytes);
}

void convert_folder(const std::filesystem::path& folder, const std::string& name,
                    const Encoder& encoder, const std::filesystem::path& out_path,
                    Reporter& reporter) {
  with_context("cannot convert " + name, [&] {
    Plan plan = plan_conversion(SourceFiles::read(folder));
    plan.writer.set_text("general.name", name);
    const Checkpoint checkpoint(folder);
    uint64_t total = 0;
    for (const auto& entry : checkpoint.tensors()) total += entry.second.data.size();
    Progress progress(reporter, concat("converting ", name, " to ", encoder.name), total);
    add_weights(plan, checkpoint.tensors(), encoder, [&](uint64_t bytes) { progress.add(bytes); });
    require_free_space(out_path.parent_path(), converted_size(plan, encoder));

    const TypeMix mix = mix_for(plan, encoder, checkpoint.tensors());
    const auto unquantized = std::count_if(plan.rules.begin(), plan.rules.end(), [&](auto& rule) {
      return checkpoint.tensors().contains(rule.source) &&
             encoder_for(rule, mix).type == TensorType::f16;
    });
    if (unquantized > 0 && encoder.type != TensorType::f16) {
      reporter.note(concat(unquantized, " tensors will be F16: their rows are not whole blocks"));
    }
    plan.writer.save(out_path);
  });
}

}  // namespace isobit::store
