#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "store/http.h"
#include "store/manifest.h"

namespace isobit::store {

class Progress;

// One repository's main branch, on the hub that HF_ENDPOINT names.
class HubRepository {
 public:
  explicit HubRepository(std::string name);

  // Every file. A stamp is "sha256:HASH" for a large file and "git:BLOB_ID" for a small one.
  std::vector<FileStamp> list();

  // Leaves the file at `path`, its hash checked. It goes on from whatever an earlier try left.
  void download(const FileStamp& file, const std::filesystem::path& path);

 private:
  void download_rest(const FileStamp& file, const std::filesystem::path& partial);
  // Retries. `request.offset` follows the bytes that arrive if `progress` is given.
  HttpResponse fetch(HttpRequest request, Progress* progress);
  HttpResponse follow_redirects(HttpRequest request);
  [[noreturn]] void refuse(long status) const;

  std::string name_;
  std::string endpoint_;
  std::string token_;
  HttpClient client_;
  bool was_reached_ = false;
};

// How much more room downloading `file` to `path` will take.
uint64_t bytes_to_fetch(const FileStamp& file, const std::filesystem::path& path);

}  // namespace isobit::store
