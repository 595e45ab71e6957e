#pragma once

// The commands that manage models.

#include <string>
#include <vector>

namespace isobit::cli {

struct StoreArguments {
  std::vector<std::string> models;
  std::string output;
  std::string type = "q8_0";
  bool json = false;
  bool stored_only = false;
};

void pull_command(const StoreArguments& arguments);
void convert_command(const StoreArguments& arguments);
void list_command(const StoreArguments& arguments);
void show_command(const StoreArguments& arguments);
// Returns whether every file is as recorded.
bool check_command(const StoreArguments& arguments);
void remove_command(const StoreArguments& arguments);

}  // namespace isobit::cli
