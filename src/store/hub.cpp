#include "store/hub.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <thread>
#include <utility>

#include "base/log.h"
#include "io/sha256.h"
#include "store/disk.h"
#include "store/field.h"
#include "store/limits.h"
#include "store/names.h"
#include "store/progress.h"

namespace isobit::store {
namespace {

constexpr int kMaxRetries = 6;
constexpr int kMaxRedirects = 10;
constexpr int kMaxPages = 100;
constexpr uint64_t kMaxPageBytes = 16 << 20;
constexpr auto kFirstWait = std::chrono::milliseconds(250);
constexpr auto kLongestWait = std::chrono::milliseconds(60'000);

// A variable's value, less any of the characters `trailing` at its end.
std::string setting(const char* variable, const char* trailing) {
  const char* value = std::getenv(variable);
  const std::string text = value == nullptr ? "" : value;
  return text.substr(0, text.find_last_not_of(trailing) + 1);
}

// "scheme://host:port" of an address.
std::string origin_of(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2));
}

std::string git_blob_id(Bytes content) {
  std::string blob = concat("blob ", content.size(), '\0');
  blob.append(content.begin(), content.end());
  std::array<uint8_t, 20> hash{};
  EVP_Digest(blob.data(), blob.size(), hash.data(), nullptr, EVP_sha1(), nullptr);
  std::ostringstream hex;
  for (const int byte : hash) hex << std::hex << std::setw(2) << std::setfill('0') << byte;
  return hex.str();
}

bool has_hash_of(const FileStamp& file, const std::filesystem::path& path) {
  constexpr size_t kStep = 8 << 20;
  const MappedFile mapping(path);
  if (file.stamp.starts_with("git:")) return file.stamp == "git:" + git_blob_id(mapping.bytes());
  Sha256 hash;
  for (Bytes rest = mapping.bytes(); !rest.empty();) {
    const Bytes piece = rest.first(std::min(kStep, rest.size()));
    hash.add(piece);
    mapping.release(piece);
    rest = rest.subspan(piece.size());
  }
  return file.stamp == "sha256:" + hash.finish();
}

FileStamp read_entry(const Field& entry) {
  const Field path = entry["path"];
  if (!is_safe_path(path.text())) path.expected("a file name within the repository");
  const Field large = entry["lfs"];
  const uint64_t size = entry["size"].integer(0, large ? kMaxFileBytes : kMaxTextFileBytes);
  return {path.text(), size,
          large ? "sha256:" + large["oid"].text() : "git:" + entry["oid"].text()};
}

// Named by the content, so that the start of one version is never continued with another.
std::filesystem::path partial_path(const FileStamp& file, const std::filesystem::path& path) {
  return path.parent_path() / (Sha256().add(file.stamp).finish() + ".partial");
}

// An unfinished download. What is written outlives a killed process.
class PartialFile {
 public:
  explicit PartialFile(const std::filesystem::path& path)
      : failure_("cannot write " + path.string()),
        descriptor_(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail_errno(failure_);
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() { close(descriptor_); }

  void write(uint64_t offset, Bytes bytes) {
    while (!bytes.empty()) {
      const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
      if (written < 0) fail_errno(failure_);
      offset += written;
      bytes = bytes.subspan(written);
    }
  }

 private:
  std::string failure_;
  int descriptor_;
};

}  // namespace

HubRepository::HubRepository(std::string name)
    : name_(std::move(name)),
      endpoint_(setting("HF_ENDPOINT", "/")),
      token_(setting("HF_TOKEN", " \r\n")) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  if (!endpoint_.starts_with("https://") && !endpoint_.starts_with("http://")) {
    fail("HF_ENDPOINT must start with https:// or http://, found ", quote(endpoint_));
  }
  if (token_.find_first_of(" \r\n") != std::string::npos) fail("HF_TOKEN must be a single word");
}

HttpResponse HubRepository::follow_redirects(HttpRequest request) {
  const bool may_be_plain = endpoint_.starts_with("http://");
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    const std::string& url = request.url;
    if (!url.starts_with("https://") && !(may_be_plain && url.starts_with("http://"))) {
      fail("the hub pointed to ", quote(origin_of(url)), ", which is not an https address");
    }
    request.bearer_token = origin_of(url) == origin_of(endpoint_) ? token_ : "";
    HttpResponse response = client_.get(request);
    if (response.redirect.empty()) return response;
    request.url = response.redirect;
  }
  fail("the hub redirected more than ", kMaxRedirects, " times");
}

void HubRepository::refuse(long status) const {
  if (status == 401 && token_.empty()) {
    fail(
        "HTTP 401: no such repository, or a private or gated one; check the name, or set HF_TOKEN");
  }
  if (status == 401) fail("HTTP 401: the hub did not accept HF_TOKEN for this repository");
  if (status == 403) {
    fail("HTTP 403: access denied; if the model is gated, accept its terms at ", endpoint_, "/",
         name_, " and set HF_TOKEN");
  }
  if (status == 404) fail("HTTP 404: not found on ", endpoint_);
  fail("the hub answered HTTP ", status);
}

HttpResponse HubRepository::fetch(HttpRequest request, Progress* progress) {
  uint64_t furthest = request.offset;
  if (progress != nullptr) {
    request.receive = [&, receive = request.receive](uint64_t offset, Bytes piece) {
      receive(offset, piece);
      furthest = std::max(furthest, offset + piece.size());
      progress->show(offset + piece.size());
    };
  }
  for (int retries = 0;; ++retries) {
    HttpResponse response = follow_redirects(request);
    const long status = response.status;
    if (response.unreachable && !was_reached_) {
      fail("cannot reach ", endpoint_, ": ", response.failure);
    }
    was_reached_ = true;
    const bool is_busy = status == 408 || status == 429 || status >= 500;
    if (response.failure.empty() && (status == 200 || status == 206)) return response;
    if (!is_busy && (response.failure.empty() || status >= 400)) refuse(status);

    // Only tries that get no further count against the limit.
    if (std::exchange(request.offset, furthest) < furthest) retries = 0;
    const std::string reason = is_busy ? concat("HTTP ", status) : response.failure;
    if (retries == kMaxRetries) fail(reason, "; gave up after ", retries + 1, " tries");
    std::chrono::milliseconds wait = kFirstWait * (1 << retries);
    if (response.retry_after) wait = *response.retry_after;
    wait = std::min(wait, kLongestWait);
    if (progress != nullptr) progress->erase_bar();
    log_line(reason, "; trying again in ", wait.count() / 1000.0, " s");
    std::this_thread::sleep_for(wait);
  }
}

std::vector<FileStamp> HubRepository::list() {
  std::vector<FileStamp> files;
  std::string url = concat(endpoint_, "/api/models/", name_, "/tree/main?recursive=true");
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages) fail("the hub's listing has more than ", kMaxPages, " pages");
    std::string page;
    const auto receive = [&](uint64_t offset, Bytes piece) {
      if (offset > kMaxPageBytes)
        fail("the hub's listing is longer than ", kMaxPageBytes, " bytes");
      page.resize(offset);
      page.append(piece.begin(), piece.end());
    };
    url = fetch({.url = url, .receive = receive}, nullptr).next_page;
    Field::parse(page, "the hub's listing").for_each_item([&](const Field& entry) {
      if (entry["type"].text() == "file") files.push_back(read_entry(entry));
    });
  }
  return files;
}

void HubRepository::download_rest(const FileStamp& file, const std::filesystem::path& partial) {
  PartialFile output(partial);
  const uint64_t offset = size_of(partial);
  if (offset >= file.size) return;
  Progress progress(concat(offset > 0 ? "resuming " : "downloading ", file.name), file.size);
  const auto receive = [&](uint64_t at, Bytes piece) {
    if (at + piece.size() > file.size)
      fail("the hub sent more than the ", file.size, " bytes listed");
    output.write(at, piece);
  };
  const std::string url =
      concat(endpoint_, "/", name_, "/resolve/main/", client_.escape_path(file.name));
  fetch({.url = url, .offset = offset, .receive = receive}, &progress);
}

void HubRepository::download(const FileStamp& file, const std::filesystem::path& path) {
  if (exists(path) && size_of(path) == file.size && has_hash_of(file, path)) return;
  const std::filesystem::path partial = partial_path(file, path);
  with_context(file.name, [&] {
    // What an earlier run left may be damaged, so it earns one more try from the start.
    for (int tries = exists(partial) ? 2 : 1; tries > 0; --tries) {
      download_rest(file, partial);
      if (size_of(partial) == file.size && has_hash_of(file, partial)) return rename(partial, path);
      remove(partial);
    }
    fail("the download does not match the hub's hash ", quote(file.stamp), ", so it was discarded");
  });
}

uint64_t bytes_to_fetch(const FileStamp& file, const std::filesystem::path& path) {
  if (size_of(path) == file.size) return 0;
  return file.size - std::min(file.size, size_of(partial_path(file, path)));
}

}  // namespace isobit::store
