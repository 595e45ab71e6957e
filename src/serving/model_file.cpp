#include "serving/model_file.h"

#include <utility>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "models/model.h"
#include "store/companions.h"

namespace isobit::serving {

ModelFile::ModelFile(std::string name, const store::ResolvedModel& resolved,
                     store::Reporter& reporter, Parts parts)
    : name_(std::move(name)), stored_(resolved.stored) {
  const Stopwatch clock;
  file_ = std::make_shared<const gguf::File>(resolved.gguf);
  const bool is_from_catalog = stored_ && stored_->origin == store::Origin::catalog;
  store::require_agreement(file_->metadata(), resolved.gguf,
                           is_from_catalog ? store::Companions::known : store::Companions::guessed,
                           reporter);
  if (parts == Parts::with_tokenizer) {
    tokenizer_ = with_context(file_->name(),
                              [&] { return std::make_shared<const Tokenizer>(file_->metadata()); });
  }
  open_s_ = clock.seconds();
}

void ModelFile::require_generation() const {
  if (generates_text(*file_)) return;
  fail(name_, " does not generate text; use `isobit embed` or `isobit rerank`");
}

}  // namespace isobit::serving
