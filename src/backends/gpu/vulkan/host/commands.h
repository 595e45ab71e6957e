#pragma once

#include "backends/gpu/vulkan/host/gpu.h"

namespace isobit::gpu::vulkan {

class Recording;

// Work that runs in order, for one thread at a time. Sizes are whole 32-bit words.
class Stream {
 public:
  explicit Stream(Gpu& gpu);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { abandon(); }

  Gpu& gpu() const { return gpu_; }

  void copy(void* to, const void* from, size_t bytes);
  // Offsets count from `to` and `from`. It may overlap the copies just before.
  void copy_pieces(void* to, const void* from, std::vector<vk::BufferCopy> pieces);
  // From any memory of the host, which is read at once.
  void send(void* to, const void* from, size_t bytes);
  void clear(void* to, size_t bytes);
  void play(const Recording& recording);

  // Submits what is left, without waiting. Only `await` may follow.
  void start();
  void await();

  // Queues work and waits for it. If that fails, whatever was queued has still ended on return.
  template <class Work>
  void run(const Work& work) {
    try {
      work();
      await();
    } catch (...) {
      abandon();
      throw;
    }
  }

 private:
  vk::CommandBuffer transfers();
  void end_transfers();
  void submit(vk::Fence fence);
  void abandon();

  Gpu& gpu_;
  vk::UniqueCommandPool pool_;
  vk::UniqueFence fence_;
  std::vector<vk::CommandBuffer> for_transfers_;
  size_t used_ = 0;  // of those, since the last wait
  bool is_transferring_ = false;
  std::vector<vk::CommandBuffer> unsubmitted_;
  bool has_dispatches_ = false;  // among those
  bool is_running_ = false;
  bool is_started_ = false;
};

// Dispatches that can be played many times. Their arguments are on the device when it returns.
class Recording {
 public:
  Recording(Stream& stream, const Recorder& recorder);

  std::span<const vk::CommandBuffer> submissions() const { return submissions_; }

 private:
  Block arguments_;
  vk::UniqueDescriptorPool descriptors_;
  vk::UniqueCommandPool pool_;
  std::vector<vk::CommandBuffer> submissions_;
};

}  // namespace isobit::gpu::vulkan
