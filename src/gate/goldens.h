#pragma once

// A folder of recorded results, and the manifest that says what they are results of.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gate/reply.h"

namespace isobit::gate {

class Goldens {
 public:
  // `pins` is all that the results depend on.
  Goldens(std::filesystem::path folder, Facts pins);

  // Throws, naming the first pin that differs, unless the folder's goldens have ours.
  void load();
  // Adds to the folder's goldens if they have our pins, and else replaces them.
  void save(const Facts& recorder);

  // Null if there is none. A name is PHASE/CASE.
  const Reply* find(const std::string& name) const;
  // Throws, saying how to record it, if there is none.
  const Reply& get(const std::string& name) const;
  void add(const std::string& name, const Reply& reply) { replies_[name] = reply; }

  // The golden whose digest is that of the file of base logits.
  static constexpr const char* kBase = "kld/base logits";
  std::filesystem::path base_path() const { return folder_ / "base.kld"; }
  // Where a recording puts that file until it is saved.
  std::filesystem::path new_base_path() const { return folder_ / "base.kld.new"; }

 private:
  std::filesystem::path folder_;
  Facts pins_;
  std::map<std::string, Reply> replies_;
};

std::string golden_text(const Reply& reply);
Reply parse_golden(const std::string& text);

}  // namespace isobit::gate
