#include "cli/output_path.h"

#include "base/log.h"
#include "base/output_file.h"

namespace isobit::cli {

void require_output(const std::optional<std::string>& path,
                    std::initializer_list<std::optional<std::string>> others) {
  if (!path) return;
  const OutputFile trial(*path);
  const auto whole = [](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(name, ignored), ignored);
  };
  for (const std::optional<std::string>& other : others) {
    if (other && whole(*other) == whole(*path)) fail("writing ", *path, " would replace ", *other);
  }
}

void write_report(const std::string& path, std::string_view html) {
  OutputFile file(path);
  file.write(html);
  file.commit();
  log_line("wrote ", path);
}

}  // namespace isobit::cli
