#pragma once

#include "app/model_file.h"
#include "gate/goldens.h"
#include "gate/results.h"
#include "gate/texts.h"

namespace isobit {
struct Model;
}

namespace isobit::gate {

// A model under test, and all that its phases know.
struct Subject {
  // Hashes the weights. It uses no device.
  Subject(ModelOptions model_options, app::ModelFile opened,
          const std::filesystem::path& goldens_folder, bool records);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;

  bool is_remote() const { return !options.url.empty(); }
  // The most tokens that a case may need.
  int context() const;
  int threads() const;

  ModelOptions options;
  bool recording;
  app::ModelFile model;
  const Tokenizer& tokenizer;
  int trained_context;
  Texts texts;
  std::string weights_hash;
  Goldens goldens;
  DeviceFacts device;

 private:
  Subject(const Model& described, ModelOptions&& model_options, app::ModelFile&& opened,
          const std::filesystem::path& goldens_folder, bool records);
};

}  // namespace isobit::gate
