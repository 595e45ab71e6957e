#pragma once

#include <atomic>
#include <memory>

namespace isobit::serving {

// A flag that any thread may raise. Copies share it.
class Cancellation {
 public:
  void cancel() const { raised_->store(true); }
  bool cancelled() const { return raised_->load(); }

 private:
  std::shared_ptr<std::atomic<bool>> raised_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace isobit::serving
