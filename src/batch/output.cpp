#include "batch/output.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iomanip>

#include "base/log.h"
#include "batch/rows.h"

namespace isobit::batch {
namespace {

constexpr double kSecondsBetweenReports = 5;
constexpr uint64_t kErrorsShown = 5;

}  // namespace

Output::Output(const std::string& path, std::optional<uint64_t> total)
    : name_(path == "-" ? "standard output" : path), total_(total) {
  const std::string failure = "cannot write to " + name_;
  constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
  file_ = {path == "-" ? dup(STDOUT_FILENO) : open(path.c_str(), kFlags, 0666), failure};
  is_file_ = path != "-" && std::filesystem::is_regular_file(path);
  if (is_file_ && flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("another job is writing ", name_);
  }
}

std::optional<Line> Output::resume(const std::string& setup, LineReader& lines) {
  std::optional<Line> line = lines.next();
  if (!line) fail(lines.name(), " holds no requests");
  since_start_ = since_report_ = {};
  if (!is_file_) return line;
  std::ifstream earlier(name_, std::ios::binary);
  uint64_t bytes = 0;
  for (std::string row; std::getline(earlier, row); line = lines.next()) {
    const bool is_torn = earlier.eof();
    std::string_view why = line ? why_not(row, row_start(setup, *line)) : "is one too many";
    if (why.empty() && !is_torn && !is_whole(row)) why = "is damaged";
    if (!why.empty()) {
      fail("cannot resume ", name_, ": its line ", rows_ + 1, ' ', why, " (",
           line ? concat("see line ", line->number) : "past the end", " of ", lines.name(),
           "); remove the file or name another");
    }
    if (is_torn) break;
    ++rows_;
    if (!error_in(row).empty()) ++errors_;
    bytes += row.size() + 1;
  }
  if (!earlier.eof()) fail_errno("cannot read " + name_);
  if (ftruncate(file_.number(), bytes) != 0) fail_errno("cannot write to " + name_);
  kept_ = rows_;
  if (kept_ > 0) log_line("resuming ", name_, ": ", status());
  return line;
}

void Output::add(std::string row) {
  ++rows_;
  const std::string error = error_in(row);
  if (!error.empty() && ++errors_ <= kErrorsShown) log_line(error);
  row += '\n';
  for (std::string_view rest = row; !rest.empty();) {
    const ssize_t written = write(file_.number(), rest.data(), rest.size());
    if (written < 0 && errno != EINTR) fail_errno("cannot write to " + name_);
    if (written > 0) rest.remove_prefix(written);
  }
  if (since_report_.seconds() < kSecondsBetweenReports) return;
  since_report_ = {};
  const double rate = (rows_ - kept_) / since_start_.seconds();
  log_line(status(), ", ", std::fixed, std::setprecision(2), rate, " a second");
}

void Output::finish() {
  if (is_file_ && fsync(file_.number()) != 0) fail_errno("cannot write to " + name_);
  log_line("done: ", status());
}

std::string Output::status() const {
  return concat(rows_, total_ ? concat(" of ", *total_) : "", " rows, ", errors_, " with errors");
}

}  // namespace isobit::batch
