#include "store/stamp.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "io/sha256.h"
#include "store/disk.h"

namespace isobit::store {
namespace {

std::string git_blob_id(Bytes content) {
  std::string blob = concat("blob ", content.size(), '\0');
  blob.append(content.begin(), content.end());
  std::array<uint8_t, 20> hash{};
  EVP_Digest(blob.data(), blob.size(), hash.data(), nullptr, EVP_sha1(), nullptr);
  return to_hex(hash);
}

}  // namespace

std::string stamp_from_hash(std::string_view hash) {
  if (hash.find_first_not_of("0123456789abcdef") != std::string_view::npos) return "";
  if (hash.size() == 64) return concat(kSha256Stamp, hash);
  return hash.size() == 40 ? concat(kGitStamp, hash) : "";
}

std::string compute_stamp(const std::filesystem::path& path, std::string_view kind,
                          const std::string& shown_name, Reporter& reporter) {
  constexpr size_t kStep = 8 << 20;
  const MappedFile mapping(path);
  if (kind.starts_with(kGitStamp)) return concat(kGitStamp, git_blob_id(mapping.bytes()));
  Progress progress(reporter, "hashing " + shown_name, mapping.bytes().size());
  Sha256 hash;
  for (Bytes rest = mapping.bytes(); !rest.empty();) {
    const Bytes piece = rest.first(std::min(kStep, rest.size()));
    hash.add(piece);
    mapping.release(piece);
    rest = rest.subspan(piece.size());
    // A small file is over too soon to be worth a report.
    if (mapping.bytes().size() > kStep) progress.add(piece.size());
  }
  return concat(kSha256Stamp, hash.finish());
}

bool holds(const std::filesystem::path& path, const FileStamp& file, Reporter& reporter) {
  return exists(path) && size_of(path) == file.size &&
         compute_stamp(path, file.stamp, file.name, reporter) == file.stamp;
}

}  // namespace isobit::store
