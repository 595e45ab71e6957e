#include "batch/output.h"

#include <algorithm>
#include <fstream>
#include <iomanip>

#include "base/log.h"
#include "batch/rows.h"

namespace isobit::batch {
namespace {

constexpr double kSecondsBetweenReports = 5;
constexpr uint64_t kErrorsShown = 5;

// Enough of a row to tell whose it is, since another kind of file may have no line end at all.
std::string read_start(std::istream& file) {
  constexpr size_t kLongerThanAnId = 128;
  std::string start;
  for (char c = 0; start.size() < kLongerThanAnId && file.peek() != '\n' && file.get(c);)
    start += c;
  return start;
}

// Completes `row`, unless it is not the line's. Returns why it is not, or nothing.
std::string_view read_rest(std::istream& file, std::string& row, const std::string& setup,
                           const Line& line) {
  if (const std::string_view why = why_not(row, setup, line); !why.empty()) return why;
  std::string rest;
  std::getline(file, rest);
  row += rest;
  if (file.eof()) return "";
  return is_whole(row) ? why_not_whole(row, line) : "is damaged";
}

}  // namespace

Output::Output(const std::string& path, std::optional<uint64_t> total, bool force)
    : file_(path), total_(total), force_(force) {
  if (!file_.can_resume()) return;
  std::ifstream earlier(file_.name(), std::ios::binary);
  const std::string start = read_start(earlier);
  // Before the model is fetched, which may take minutes.
  if (const std::string_view why = why_not(start, any_row_start()); !why.empty() && !force)
    refuse(why, "");
  earlier_setup_ = setup_in(start);
}

void Output::refuse(std::string_view why, std::string_view where) const {
  fail("cannot resume ", file_.name(), ": its line ", rows_ + 1, ' ', why, where,
       "; name another file, or --force replaces it from that line on");
}

std::optional<Line> Output::resume(const std::string& setup, LineReader& lines) {
  std::optional<Line> line = lines.next();
  if (!line) fail(lines.name(), " holds no requests");
  since_start_ = since_report_ = {};
  if (!file_.can_resume()) return line;
  std::ifstream earlier(file_.name(), std::ios::binary);
  if (!earlier) fail_errno("cannot read " + file_.name());
  uint64_t bytes = 0;
  for (; earlier.peek() != EOF; line = lines.next()) {
    std::string row = read_start(earlier);
    const std::string_view why = line ? read_rest(earlier, row, setup, *line) : "is one too many";
    if (earlier.bad()) break;
    if (!why.empty() && !force_) {
      refuse(why, concat(" (", line ? concat("see line ", line->number) : "past the end", " of ",
                         lines.name(), ")"));
    }
    if (!why.empty() || earlier.eof()) break;
    ++rows_;
    if (!error_in(row).empty()) ++errors_;
    bytes += row.size() + 1;
  }
  if (earlier.bad()) fail_errno("cannot read " + file_.name());
  file_.keep_first(bytes);
  kept_ = rows_;
  if (kept_ > 0) log_line("resuming ", file_.name(), ": ", status());
  return line;
}

void Output::add(const std::string& row) {
  ++rows_;
  const std::string error = error_in(row);
  if (!error.empty() && ++errors_ <= kErrorsShown) log_line(error);
  file_.append(row);
  if (since_report_.seconds() < kSecondsBetweenReports) return;
  since_report_ = {};
  file_.sync();
  const double rate = (rows_ - kept_) / since_start_.seconds();
  log_line(status(), ", ", std::fixed, std::setprecision(2), rate, " a second");
}

bool Output::finish() {
  file_.sync();
  const bool has_answers = errors_ < rows_;
  log_line(has_answers ? "done: " : "every row failed: ", status());
  return has_answers;
}

std::string Output::status() const {
  // Lines may have been added since they were counted.
  return concat(rows_, total_ ? concat(" of ", std::max(*total_, rows_)) : "", " rows, ", errors_,
                " with errors");
}

}  // namespace isobit::batch
