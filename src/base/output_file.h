#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

#include "base/mapped_file.h"

namespace isobit {

// A file that appears whole or not at all: it is written beside `path`, and renamed by commit().
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(Bytes bytes);
  void write(std::string_view text);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_path_;
  std::FILE* stream_;
};

}  // namespace isobit
