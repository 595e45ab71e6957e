#pragma once

// The model store. Progress goes to stderr.

#include <filesystem>
#include <string>

namespace isobit {

// The GGUF file for a MODEL argument. A file is returned as it is. A safetensors folder or a
// Hugging Face name, owner/repo[:QUANT], is pulled and converted if the store lacks it.
std::filesystem::path resolve_model(const std::string& model);

// Brings the stored copy of owner/repo[:QUANT] up to date with the hub. Returns its GGUF file.
std::filesystem::path pull_model(const std::string& name);

// Converts a safetensors folder or Hugging Face repository. `type_name` is bf16, f16, f32, q8_0 or
// q4_0, in either case.
void convert_model(const std::string& source, const std::filesystem::path& out_path,
                   const std::string& type_name);

}  // namespace isobit
