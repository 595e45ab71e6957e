#include <algorithm>
#include <exception>
#include <utility>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "os/machine.h"
#include "quantize/encoders.h"

namespace isobit {
namespace {

// For each core. They stay in the cache from when they are read until they are encoded.
constexpr size_t kBatchWeights = 1 << 16;
constexpr size_t kPieceWeights = 1 << 12;  // whole blocks in every format

int cores() {
  static const int count = usable_cores();
  return count;
}

}  // namespace

RowEncoder::RowEncoder(const Encoder& encoder, const gguf::ByteSink& sink)
    : encoder_(encoder), sink_(sink) {}

RowEncoder::~RowEncoder() = default;

void RowEncoder::add(std::span<const float> row) {
  waiting_.insert(waiting_.end(), row.begin(), row.end());
  if (waiting_.size() >= kBatchWeights * cores()) encode_waiting();
}

void RowEncoder::flush() {
  encode_waiting();
  sink_(std::exchange(unsent_, {}));
}

void RowEncoder::encode_waiting() {
  const int pieces = divide_up(waiting_.size(), kPieceWeights);
  if (!pool_) pool_ = std::make_unique<ThreadPool>(std::min(cores(), pieces));
  encoded_.resize(row_bytes(encoder_.type, waiting_.size()));
  std::vector<std::exception_ptr> faults(1 + pieces);
  pool_->for_each(1 + pieces, [&](int item, int /*thread*/) {
    try {
      // The batch before is written meanwhile.
      if (item == 0) return sink_(unsent_);
      const size_t first = (item - 1) * kPieceWeights;
      encoder_.encode({&waiting_[first], std::min(kPieceWeights, waiting_.size() - first)},
                      &encoded_[row_bytes(encoder_.type, first)]);
    } catch (...) {
      faults[item] = std::current_exception();
    }
  });
  for (const std::exception_ptr& fault : faults) {
    if (fault) std::rethrow_exception(fault);
  }
  waiting_.clear();
  encoded_.swap(unsent_);
}

}  // namespace isobit
