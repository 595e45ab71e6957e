#include "io/interruption.h"

#include <utility>

namespace isobit {
namespace {

constexpr size_t kStepsBetweenChecks = size_t{1} << 16;

thread_local Interruption* innermost = nullptr;

}  // namespace

Interruption::Interruption(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

Interruption::~Interruption() { innermost = outer_; }

void allow_interruption(size_t steps) {
  if (innermost == nullptr) return;
  innermost->steps_ += steps;
  if (innermost->steps_ < kStepsBetweenChecks) return;
  innermost->steps_ = 0;
  innermost->check_();
}

}  // namespace isobit
