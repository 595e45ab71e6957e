#include "models/model.h"

#include <map>

#include "base/fail.h"
#include "base/float_mode.h"
#include "models/families.h"

namespace isobit {
namespace {

using BuildModel = Model (*)(ModelFile&);

const std::map<std::string_view, BuildModel>& families() {
  static const std::map<std::string_view, BuildModel> builders = {{"llama", build_llama},
                                                                  {"phi3", build_phi3}};
  return builders;
}

BuildModel find_family(std::string_view name) {
  if (const auto found = families().find(name); found != families().end()) return found->second;
  fail("the model family ", quote(name), " is not supported (known: ", join(family_names()), ")");
}

}  // namespace

std::vector<std::string_view> family_names() {
  std::vector<std::string_view> names;
  for (const auto& family : families()) names.push_back(family.first);
  return names;
}

Model load_model(const gguf::File& file) {
  const StandardFloatMode float_mode;
  return with_context(file.name(), [&] {
    ModelFile model_file(file);
    const BuildModel build = find_family(model_file.family());
    if (file.tensors().empty()) fail("the file holds no weights");
    Model model = build(model_file);
    model_file.require_all_used();
    return model;
  });
}

}  // namespace isobit
