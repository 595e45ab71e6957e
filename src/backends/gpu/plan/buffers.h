#pragma once

#include <map>

#include "backends/gpu/plan/arguments.h"
#include "backends/interface/paged_sequences.h"
#include "graph/input_encoding.h"

namespace isobit::gpu {

// Kernels fuse up to this many neighbouring nodes.
inline constexpr int kFusedNodes = 4;

// Where buffers come from. It owns them. For an estimate it may only count, and give null.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual void* device_bytes(size_t bytes) = 0;
  // That the device can read and write too.
  virtual void* host_bytes(size_t bytes) = 0;
  // The most that `device_bytes` can give at once.
  virtual size_t largest_buffer() const { return SIZE_MAX; }

  template <class Item>
  Item* take(size_t count) {
    return static_cast<Item*>(device_bytes(count * sizeof(Item)));
  }
  template <class Item>
  Item* take_on_host(size_t count) {
    return static_cast<Item*>(host_bytes(count * sizeof(Item)));
  }
};

// What a matmul reads. Each form has its buffer, since the padding after a row must stay zero.
struct InputForm {
  InputForm(const Weight& weight, const FunctionOptions& function)
      : length(weight.columns), encoding(input_encoding(weight.type, function)) {}

  bool is_long() const {
    return encoding == InputEncoding::r8_row || encoding == InputEncoding::q16_row;
  }
  // In groups.
  bool is_quantized() const { return encoding != InputEncoding::floats && !is_long(); }
  bool is_wide() const {
    return encoding == InputEncoding::int16_groups || encoding == InputEncoding::q16_row;
  }
  auto operator<=>(const InputForm&) const = default;

  int length;
  InputEncoding encoding;
};

// All the memory that a graph needs.
struct Buffers {
  // `quantized_slice_floats` is the room that the device's quantized matmuls want for partial sums.
  Buffers(const Graph& graph, const FunctionOptions& function, const Limits& limits,
          size_t quantized_slice_floats, Memory& memory);

  // For a graph that was given with Delegates in its experts' place too.
  void take_delegate_memory(const Graph& graph, const Limits& limits, Memory& memory);

  // What must hold these bytes before the first step; zeros, if `source` is null. The matrices must
  // be packed too.
  struct Constant {
    void* address;
    size_t bytes;
    const void* source;  // in the graph
  };

  struct Slots {
    uint8_t* start;
    size_t bytes;  // of each
  };

  std::vector<Constant> constants;
  std::vector<DeviceMatrix> matrices;  // this and the next are for each weight
  std::vector<InputForm> forms;
  std::vector<float*> rows;  // this and the next two are for each node
  std::vector<float*> gains;
  std::vector<float*> biases;
  std::vector<double*> turns;
  std::vector<Rotation*> rotations;

  std::map<InputForm, QuantizedRows> quantized;
  std::map<InputForm, QuantizedRows> spread;  // for experts
  std::map<InputForm, LongRows> long_rows;
  size_t slice_floats;
  float* slice_sums;
  ExpertGroups groups;

  PerPool<std::vector<Slots>> pages;  // a page lies in parts, if no one buffer can hold a pool
  Slots state_slots{};
  std::vector<KvView> caches;
  std::vector<StateView> states;
  Queries queries;
  size_t most_items;
  float* tile_sums;
  SpanTurns spans;

  int* step_words;
  void* draw_parts;

  // Lent weights come in pieces, and several are on their way at once.
  struct Lane {
    uint8_t* on_host;
    uint8_t* panels;
    uint8_t* rows;  // as a file would hold them, for the formats that are packed from those
  };
  std::vector<Lane> lanes;
  size_t lane_bytes = 0;

  // On the host.
  int* written_words;
  std::vector<float*> delegate_inputs;
  float* delegate_output;
  DrawOutcome* outcomes;

 private:
  template <class Item>
  Item* constant(Item* address, size_t count, const Item* source = nullptr);
  void take_matmul_memory(const Graph& graph, const Limits& limits, Memory& memory);
  void take_long_rows(const Graph& graph, const Limits& limits, Memory& memory);
  void take_attention_memory(const Graph& graph, const Limits& limits, Memory& memory);
  void take_sequence_memory(const Graph& graph, const Limits& limits, KvNarrow narrow,
                            Memory& memory);
  void take_borrowing_memory(const Graph& graph, Memory& memory);  // borrowing.cpp
};

}  // namespace isobit::gpu
