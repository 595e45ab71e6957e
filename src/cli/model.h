#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "cli/commands.h"
#include "cli/conversation.h"
#include "generation/text_generation.h"
#include "gguf/file.h"
#include "store/stored_model.h"

namespace isobit::cli {

// A MODEL argument's file and tokenizer. No weights are read, and there need be none.
class ModelFile {
 public:
  enum class Parts { with_tokenizer, file_only };

  explicit ModelFile(const std::string& model, Parts parts = Parts::with_tokenizer);

  // Throws, saying what to use instead, if the model is for embeddings.
  void require_generation() const;

  // As the user gave it.
  const std::string& name() const { return name_; }
  const std::shared_ptr<const gguf::File>& file() const { return file_; }
  // Nothing if a GGUF file was named.
  const std::optional<store::StoredModel>& stored() const { return stored_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }
  // How long reading them took, apart from any download or conversion.
  double open_s() const { return open_s_; }

 private:
  std::string name_;
  std::optional<store::StoredModel> stored_;
  std::shared_ptr<const gguf::File> file_;
  std::unique_ptr<const Tokenizer> tokenizer_;
  double open_s_;
};

// An engine that has said on stderr what it runs on and how long it took to load.
class LoadedEngine {
 public:
  LoadedEngine(const ModelFile& model, const EngineOptions& options);

  Engine& engine() { return *engine_; }
  const EngineInfo& info() const { return engine_->info(); }
  double load_s() const { return load_s_; }
  const std::vector<LoadStep>& profile() const { return profile_; }
  // Where the load's time went and which ops run where, on stderr.
  void report_details() const;

 private:
  std::unique_ptr<Engine> engine_;
  double load_s_;
  std::vector<LoadStep> profile_;
};

// The chat template that the options choose. It must not outlive `model`.
class Prompter {
 public:
  Prompter(const ModelFile& model, const TemplateArguments& arguments);

  std::vector<TextSpan> render(const Json& request) const;
  std::vector<Token> tokens(const Conversation& conversation) const;

 private:
  const Tokenizer* tokenizer_;
  ChatTemplate template_;
  std::optional<Date> date_;
};

// Whether the reply was cut short by the end of the context.
bool ran_out_of_context(const TextRequest& request, const Result& result);

// A reply's token counts, speeds and seed, on stderr.
void report_speed(const TextRequest& request, const Result& result);

}  // namespace isobit::cli
