#include "base/output_file.h"

#include <unistd.h>

#include <utility>

#include "base/fail.h"

namespace isobit {

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)), partial_path_(concat(path_.string(), ".", getpid(), ".partial")) {
  // The rename would replace a device or a pipe instead of writing to it.
  std::error_code ignored;
  const auto status = std::filesystem::status(path_, ignored);
  if (exists(status) && !is_regular_file(status)) {
    fail("cannot write ", path_.string(), ": not a regular file");
  }
  stream_ = std::fopen(partial_path_.c_str(), "wbe");
  if (stream_ == nullptr) fail_errno("cannot write " + path_.string());
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!partial_path_.empty()) unlink(partial_path_.c_str());
}

void OutputFile::write(Bytes bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) {
    fail_errno("cannot write " + path_.string());
  }
}

void OutputFile::write(std::string_view text) {
  write(Bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

void OutputFile::commit() {
  if (std::fclose(std::exchange(stream_, nullptr)) != 0 ||
      std::rename(partial_path_.c_str(), path_.c_str()) != 0) {
    fail_errno("cannot write " + path_.string());
  }
  partial_path_.clear();
}

}  // namespace isobit
