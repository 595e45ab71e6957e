#include "gate/subject.h"

#include <algorithm>

#include "families/model.h"
#include "formats/encode.h"
#include "gate/goldens_folder.h"
#include "os/machine.h"
#include "receipts/receipt.h"
#include "receipts/weights_hash.h"
#include "weights/weight_types.h"

namespace isobit::gate {
namespace {

Model described_by(const app::ModelFile& model) {
  model.require_generation();
  return load_model(*model.file());
}

bool has_goldens_of_own_floats(const std::filesystem::path& folder, const std::string& weights) {
  try {
    const Json manifest = GoldensFolder(folder).manifest().value_or(Json());
    return manifest.contains("weights") && manifest["weights"] == weights &&
           manifest.contains("requant") && manifest["requant"] == kNoRequant;
  } catch (const Error&) {
    // Whatever uses the folder says what is wrong with it.
    return false;
  }
}

// Gives the subject its default requant, too.
Facts settle_pins(Subject& subject, const Model& model, const std::filesystem::path& folder) {
  FunctionOptions& function = subject.options.engine.function;
  const bool left_open = function.requant.empty();
  function = with_default_requant(model.graph, function, model.vocabulary);
  if (left_open && !function.requant.empty() &&
      has_goldens_of_own_floats(folder, subject.weights_hash))
    function.requant = kNoRequant;
  Facts pins = function_settings(function);
  pins.insert(pins.begin(), {{"weights", subject.weights_hash},
                             {"numerics", std::to_string(kNumericsVersion)},
                             {"prompts", subject.texts.prompts_hash},
                             {"kld_text", subject.texts.chunks_hash}});
  return pins;
}

}  // namespace

Subject::Subject(ModelOptions model_options, app::ModelFile opened,
                 const std::filesystem::path& goldens_folder, bool records)
    : Subject(described_by(opened), std::move(model_options), std::move(opened), goldens_folder,
              records) {}

Subject::Subject(const Model& described, ModelOptions&& model_options, app::ModelFile&& opened,
                 const std::filesystem::path& goldens_folder, bool records)
    : options(std::move(model_options)),
      recording(records),
      model(std::move(opened)),
      tokenizer(model.tokenizer()),
      trained_context(described.trained_context),
      texts(tokenizer, trained_context, options),
      weights_hash(WeightsHash(model.file(), weights_hash_folder()).get()),
      goldens(goldens_folder, settle_pins(*this, described, goldens_folder)) {}

int Subject::context() const {
  const int given = options.engine.schedule.context;
  return given > 0 ? given : std::min(trained_context, Texts::kLongestContext);
}

int Subject::threads() const {
  const int given = options.engine.schedule.threads;
  return given > 0 ? given : usable_cores();
}

}  // namespace isobit::gate
