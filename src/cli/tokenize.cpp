#include "base/fail.h"
#include "cli/commands.h"
#include "cli/model.h"
#include "cli/terminal.h"
#include "io/text_file.h"

namespace isobit::cli {

void tokenize_command(const std::string& model, const std::string& text_file) {
  const std::string text = read_text_file(text_file);
  print(concat('[', join(ModelFile(model).tokenizer().encode(text)), "]\n"));
}

}  // namespace isobit::cli
