#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "batch/lines.h"
#include "batch/rows.h"
#include "support/testing.h"

namespace isobit::test {

inline std::vector<batch::Line> read_lines(const TempDir& folder, std::string_view text,
                                           batch::LineReader::Form form = {}) {
  batch::LineReader reader(folder.write("lines", text), form);
  std::vector<batch::Line> lines;
  while (auto line = reader.next()) lines.push_back(std::move(*line));
  return lines;
}

// Whether another process that is sent these lines gives their rows the same ids.
inline bool survive_a_pipe(const TempDir& folder, const std::vector<batch::Line>& lines) {
  std::string sent;
  for (const batch::Line& line : lines) sent += batch::numbered_text(line);
  return std::ranges::equal(lines, read_lines(folder, sent, batch::LineReader::Form::numbered),
                            [](const batch::Line& a, const batch::Line& b) {
                              return a.number == b.number && a.text == b.text &&
                                     batch::row_start("", a) == batch::row_start("", b);
                            });
}

}  // namespace isobit::test
