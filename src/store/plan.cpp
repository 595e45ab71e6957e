#include "store/plan.h"

#include "base/fail.h"
#include "store/decoder.h"
#include "store/vocabulary.h"

namespace isobit::store {
namespace {

struct Family {
  std::string_view architecture;
  std::string_view model_type;
  std::string_view gguf_name;
  void (*describe)(Decoder&);
};

constexpr Family kFamilies[] = {{"LlamaForCausalLM", "llama", "llama", describe_llama},
                                {"MistralForCausalLM", "mistral", "llama", describe_mistral},
                                {"Phi3ForCausalLM", "phi3", "phi3", describe_phi3}};

const Family& find_family(const Field& config) {
  const Field architecture = config["architectures"].item(0);
  const Field model_type = config["model_type"];
  if (!architecture && !model_type) model_type.expected("a string");
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    known.push_back(family.architecture);
    if (architecture ? architecture.text() != family.architecture
                     : model_type.text() != family.model_type) {
      continue;
    }
    if (model_type && model_type.text() != family.model_type) {
      model_type.expected(concat("'", family.model_type, "' for ", family.architecture));
    }
    return family;
  }
  architecture.otherwise(model_type).unsupported("the known architectures are " + join(known));
}

}  // namespace

Plan plan_conversion(const SourceFiles& files) {
  if (files.find("config.json") == nullptr) fail("found no config.json");
  const Field config = files.json("config.json");
  const Family& family = find_family(config);
  Plan plan;
  Decoder decoder(family.gguf_name, config, plan);
  family.describe(decoder);
  write_vocabulary(files, decoder.vocabulary_size, plan.writer);
  return plan;
}

}  // namespace isobit::store
