#pragma once

#include <map>

#include "backends/gpu/cuda/kernels.h"
#include "backends/gpu/cuda/resources.h"
#include "backends/gpu/plan/layer_loan.h"
#include "base/thread_pool.h"

namespace isobit::gpu {

// Brings the lent experts that a step uses to the card. The host's threads copy each piece to
// pinned memory first: pinning all the experts would keep them from being paged out.
//
// Which a layer uses is known only when the calls before it have ended. So that the link is not
// idle until then, it carries those that the layer used last time.
class Borrower {
 public:
  Borrower(const LentExperts& lent, const Buffers& buffers, const Queue& queue);

  double link_bytes_per_s() const { return link_bytes_per_s_; }

  // The batch must outlast the step.
  void start_step(const Batch& batch);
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
  void await_routes(LayerLoan& layer);
  // Returns false if nothing of the weight is left to send.
  bool send_piece(LayerLoan& layer, int weight);

  const LentExperts& lent_;
  const Buffers& buffers_;
  Queue queue_;
  ThreadPool pool_;
  std::vector<Lane> lanes_;
  size_t pieces_sent_ = 0;
  std::map<const void*, Event> given_back_;  // by room
  double link_bytes_per_s_;
  std::vector<LayerLoan> layers_;
  const LayerLoan* routed_ = nullptr;  // the last whose routes this step has read
  const Batch* batch_ = nullptr;
  DeviceMemory memory_;
  PinnedRoom routes_{memory_};
};

// As pack_rows, from the CPU's panels. `rows` has room for them as a file would hold them.
void pack_panels(const Queue& queue, const DeviceMatrix& matrix, const uint8_t* panels,
                 size_t panel_bytes, int first_row, int count, uint8_t* rows);

}  // namespace isobit::gpu
