#pragma once

#include <map>

#include "backends/gpu/cuda/kernels.h"
#include "backends/gpu/cuda/resources.h"
#include "backends/interface/lent_experts.h"
#include "base/thread_pool.h"

namespace isobit::gpu {

// Brings lent weights to the card, while it works on the calls before. The host's threads copy each
// piece to pinned memory first: pinning all the experts would keep them from being paged out.
class Borrower {
 public:
  Borrower(const LentExperts& lent, const Buffers& buffers, const Queue& queue);

  double link_bytes_per_s() const { return link_bytes_per_s_; }

  // What is queued after this waits for the weight. It returns once the last piece is on its way.
  void borrow(int weight);
  // Its room may be overwritten when what has been queued so far has ended.
  void give_back(int weight);

 private:
  struct Lane : Buffers::Lane {
    Stream stream = make_stream(true);
    Event emptied = make_event();
  };

  void send(const Lane& lane, size_t bytes) const;
  double measure_link() const;

  const LentExperts& lent_;
  const Buffers& buffers_;
  Queue queue_;
  ThreadPool pool_;
  std::vector<Lane> lanes_;
  size_t pieces_sent_ = 0;
  std::map<const void*, Event> given_back_;  // by room
  double link_bytes_per_s_;
};

// As pack_rows, from the CPU's panels. `rows` has room for them as a file would hold them.
void pack_panels(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* panels,
                 size_t panel_bytes, int first_row, int count, uint8_t* rows);

}  // namespace isobit::gpu
