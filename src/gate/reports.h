#pragma once

#include <filesystem>
#include <string>

#include "gate/results.h"

namespace isobit::gate {

// Makes the folder and removes an earlier run's reports, which must not pass for this run's.
void clear_reports(const std::filesystem::path& folder);

// Writes summary.md, results.json and junit.xml.
void write_reports(const Results& results, const std::filesystem::path& folder);

// In Markdown.
std::string summary(const Results& results);

}  // namespace isobit::gate
