#pragma once

#include "backends/interface/backend.h"
#include "backends/interface/lent_experts.h"

namespace isobit {

// A graph with its experts taken out. It can be measured at once, and run after `load`.
class HostExperts {
 public:
  // The terms of LentExperts.
  struct Loan {
    int threads = 1;
    bool always = false;
  };

  explicit HostExperts(const Graph& graph, std::optional<Loan> loan = std::nullopt);

  // Delegates stand where the experts were. They keep the host's program alive.
  const Graph& rest() const { return rest_; }
  const Graph& experts() const { return experts_; }

  // For a loan, the host must have Program::panels.
  void load(const Backend& host, const FunctionOptions& function, int most_rows);

 private:
  struct Runner;

  std::shared_ptr<Runner> runner_;
  std::shared_ptr<LentExperts> lent_;  // may be null
  Graph rest_;
  Graph experts_;
};

}  // namespace isobit
