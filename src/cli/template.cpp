#include "base/fail.h"
#include "cli/commands.h"
#include "cli/model.h"
#include "cli/terminal.h"
#include "io/json.h"

namespace isobit::cli {

void template_command(const std::string& model, const std::string& request_file,
                      const TemplateArguments& arguments) {
  const Json request = read_json_file(request_file);
  const ModelFile file(model);
  print(prompt_text(Prompter(file, arguments).render(request)));
}

}  // namespace isobit::cli
