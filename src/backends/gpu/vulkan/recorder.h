#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>
#include <type_traits>

#include "backends/gpu/vulkan/device.h"

namespace isobit::gpu::vulkan {

// One of the plan's pointers, as a shader takes it.
struct Address {
  Address(const void* pointer = nullptr) : value(reinterpret_cast<uintptr_t>(pointer)) {}

  uint64_t value;
};

// A specialization constant: an int, a uint, a bool or an enumerator.
struct Constant {
  template <class Value>
  requires std::is_integral_v<Value> || std::is_enum_v<Value> Constant(Value value)
      : bits(static_cast<uint32_t>(value)) {}
  auto operator<=>(const Constant&) const = default;

  uint32_t bits;
};

struct Dispatch {
  static constexpr int kMostGroups = 65535;  // along each axis, on some devices

  std::string_view shader;          // NAME, of shaders/NAME.comp; a literal
  std::vector<Constant> constants;  // 0, 1 and so on
  struct {
    int x = 1;
    int y = 1;
    int z = 1;
  } groups;         // if there are none, nothing runs
  double work = 0;  // in multiply-adds, roughly
  // Whether it may overlap every dispatch since the last that was not independent, and that one.
  bool independent = false;
  int subgroup_size = 0;  // if not the device's
};

// Lists the dispatches of a step. Nothing runs until the list is complete.
class Recorder {
 public:
  static constexpr size_t kMostArgumentBytes = 1024;
  using Bytes = std::span<const std::byte>;

  struct Entry : Dispatch {
    std::vector<std::byte> arguments;
  };

  Recorder(const Device& device, std::function<Address(Bytes)> place_table)
      : device_(device), place_table_(std::move(place_table)) {}

  const Device& device() const { return device_; }

  template <class Arguments>
  void dispatch(Dispatch what, const Arguments& arguments) {
    static_assert(std::is_trivially_copyable_v<Arguments>);
    static_assert(sizeof arguments <= kMostArgumentBytes);
    add(std::move(what), std::as_bytes(std::span(&arguments, 1)));
  }

  // A copy of an array or a vector, which stays on the device. Equal ones are placed once.
  template <class Items>
  Address table(const Items& items) {
    return place_table_(std::as_bytes(std::span(items)));
  }

  std::span<const Entry> entries() const { return entries_; }

 private:
  void add(Dispatch what, Bytes arguments);

  const Device& device_;
  std::function<Address(Bytes)> place_table_;
  std::vector<Entry> entries_;
  bool owes_barrier_ = false;  // for a dispatch of no groups
};

}  // namespace isobit::gpu::vulkan
