#pragma once

#include "backends/cpu/kernels/multiply_group.h"
#include "formats/formats.h"

namespace isobit::cpu::ISOBIT_ISA {

using PanelSums = Floats[kPanelTiles];

// Up to this many tokens, reading the weights is what takes the time, so they are not unpacked.
// With a codebook the look-ups take it, and more kernels would gain little.
template <class Format>
inline constexpr int kStreamedTokens = kRegisterTokens == 1   ? 0
                                       : Format::kHasCodebook ? 1
                                                              : 4;

template <int kBytes>
ISOBIT_INLINE void prefetch_ahead(const uint8_t* from) {
  constexpr int kDistance = 2048;
  ISOBIT_UNROLL
  for (int at = 0; at < kBytes; at += 64) __builtin_prefetch(from + kDistance + at);
}

// While one window of four pages is read, the next is fetched with its pages side by side. That
// keeps more reads in flight than a single stream does, and decodes up to an eighth faster.
template <int kBytes>
ISOBIT_INLINE void prefetch_next_window(const uint8_t* from) {
  constexpr size_t kPage = 4096;
  constexpr size_t kWindow = 4 * kPage;
  ISOBIT_UNROLL
  for (int at = 0; at < kBytes; at += 64) {
    const size_t offset = reinterpret_cast<uintptr_t>(from + at) % kWindow;
    __builtin_prefetch(from + at + (kWindow - offset) + offset / 64 % 4 * kPage +
                       offset / 256 * 64);
  }
}

// Walks along a panel. Formats that differ only in how many blocks share a scale use one reader.
template <class Format, class Group>
class PanelReader {
 public:
  ISOBIT_INLINE PanelReader(const uint8_t* panel, int block_groups)
      : next_(panel), block_groups_(block_groups) {}

  // Calls visit(weights, index) for each of the next `count` groups, which are a slice.
  template <class Visit>
  ISOBIT_INLINE void read(int count, const Visit& visit) {
    [[maybe_unused]] LookedUpGroup looked_up[Format::kGroups];
#pragma GCC unroll 1
    for (int index = 0; index < count; ++index, next_ += Layout::kGroupBytes) {
      if (group_ == 0 || (Format::kGroups == 1 && !kMayShareScales<Format>)) {
        prefetch_next_window<Layout::kHeaderBytes>(next_);
        header_ = next_;
        next_ += Layout::kHeaderBytes;
      }
      prefetch_next_window<Layout::kGroupBytes>(next_);
      if constexpr (Format::kHasCodebook) {
        if (group_ == 0) look_up_block<Format>(header_, looked_up);
        visit(PackedGroup<Format, Group>{header_, reinterpret_cast<uint8_t*>(&looked_up[group_]),
                                         group_},
              index);
      } else {
        visit(PackedGroup<Format, Group>{header_, next_, group_}, index);
      }
      if (++group_ == (kMayShareScales<Format> ? block_groups_ : Format::kGroups)) group_ = 0;
    }
  }

 private:
  using Layout = PackedBlock<Format>;

  const uint8_t* next_;
  const uint8_t* header_ = nullptr;
  int group_ = 0;
  int block_groups_;
};

// Runs accumulate(acc) on zeroed accumulators, then adds them to `totals`.
template <int kTokens, class Accumulate>
ISOBIT_INLINE void add_slice(PanelSums* totals, const Accumulate& accumulate) {
  PanelSums acc[kTokens];
  ISOBIT_UNROLL
  for (int i = 0; i < kTokens * kPanelTiles; ++i)
    acc[i / kPanelTiles][i % kPanelTiles] = Floats(0.0f);
  accumulate(acc);
  ISOBIT_UNROLL
  for (int i = 0; i < kTokens * kPanelTiles; ++i) {
    Floats& total = totals[i / kPanelTiles][i % kPanelTiles];
    total = total + acc[i / kPanelTiles][i % kPanelTiles];
  }
}

template <class Format, class Group, int kTokens>
[[gnu::noinline]] void stream_panel(const uint8_t* panel, int block_groups,
                                    const MatMulInput& input, PanelSums* totals) {
  PanelReader<Format, Group> reader(panel, block_groups);
  for (int first = 0; first < input.columns / kGroupSize;) {
    const ActivationRun run = activation_run(input.columns, kTokens, first, 0);
    const Group* x = static_cast<const Group*>(input.groups) + run.start;
    add_slice<kTokens>(totals, [&](PanelSums* acc) ISOBIT_INLINE_LAMBDA {
      reader.read(run.groups, [&](const auto& weights, int index) ISOBIT_INLINE_LAMBDA {
        multiply_group<ArithmeticOf<Format, Group>, kTokens>(weights, x + index * kTokens, acc);
      });
    });
    first += run.groups;
  }
}

template <class Sums, int kTokens>
[[gnu::noinline]] void multiply_run(const UnpackedGroup<Sums>* weights, const ActivationRun& run,
                                    const typename Sums::Group* x, PanelSums* totals) {
  const int stride = kRegisterTokens == kTileTokens ? kTokens : run.tokens;
  add_slice<kTokens>(totals, [&](PanelSums* acc) ISOBIT_INLINE_LAMBDA {
    for (const auto* end = weights + run.groups; weights != end; ++weights, x += stride) {
      prefetch_ahead<kTokens * sizeof *x>(reinterpret_cast<const uint8_t*>(x));
      multiply_group<Sums, kTokens>(*weights, x, acc);
    }
  });
}

template <class Sums>
[[gnu::noinline]] void multiply_slice(const UnpackedGroup<Sums>* weights, int first_group,
                                      const MatMulInput& input, PanelSums* totals) {
  for (int token = 0; token < input.tokens; token += kRegisterTokens) {
    const int in_tile = token % kTileTokens;
    const ActivationRun run =
        activation_run(input.columns, input.tokens, first_group, token - in_tile);
    const auto* x = static_cast<const typename Sums::Group*>(input.groups) + run.start + in_tile;
    with_constant<kRegisterTokens>(smaller(kRegisterTokens, run.tokens), [&](auto tokens) {
      multiply_run<Sums, tokens.value>(weights, run, x, totals + token);
    });
  }
}

template <class Format, class Group>
void multiply_quantized(const uint8_t* panel, int block_groups, const MatMulInput& input,
                        PanelSums* totals) {
  if constexpr (kStreamedTokens < Format >> 0) {
    if (input.tokens <= kStreamedTokens<Format>) {
      with_constant<kStreamedTokens<Format>>(input.tokens, [&](auto tokens) {
        stream_panel<Format, Group, tokens.value>(panel, block_groups, input, totals);
      });
      return;
    }
  }
  using Unpacked = UnpackedGroup<ArithmeticOf<Format, Group>>;
  static_assert(sizeof(Unpacked) <= kUnpackedGroupBytes);
  auto* unpacked = reinterpret_cast<Unpacked*>(totals + input.tokens);
  PanelReader<Format, Group> reader(panel, block_groups);
  for (int first = 0; first < input.columns / kGroupSize;) {
    const int groups = activation_run(input.columns, input.tokens, first, 0).groups;
    reader.read(groups, [&](const auto& weights, int index)
                            ISOBIT_INLINE_LAMBDA { unpacked[index].fill(weights); });
    multiply_slice(unpacked, first, input, totals);
    first += groups;
  }
}

template <class Format>
ISOBIT_INLINE Floats load_weights(const uint8_t* from) {
  if constexpr (Format::kType == TensorType::f16) return load_f16(from);
  if constexpr (Format::kType == TensorType::bf16) return load_bf16(from);
  return load_floats(from);
}

template <class Format, int kTokens>
[[gnu::noinline]] void multiply_float_slice(const uint8_t* weights, int length, const float* x,
                                            size_t columns, PanelSums* totals) {
  add_slice<kTokens>(totals, [&](PanelSums* acc) ISOBIT_INLINE_LAMBDA {
    for (int column = 0; column < length; ++column, weights += packed_panel_bytes<Format>(1)) {
      prefetch_ahead<1>(weights);
      const PanelSums w = {load_weights<Format>(weights),
                           load_weights<Format>(weights + kLanes * Format::kBytes)};
      ISOBIT_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const Floats element(x[token * columns + column]);
        acc[token][0] = fused(w[0], element, acc[token][0]);
        acc[token][1] = fused(w[1], element, acc[token][1]);
      }
    }
  });
}

template <class Format>
void multiply_floats(const uint8_t* panel, const MatMulInput& input, PanelSums* totals) {
  const int columns = input.columns;
  for (int token = 0; token < input.tokens; token += kTileTokens) {
    const float* x = input.floats + static_cast<size_t>(token) * columns;
    for (int first = 0; first < columns; first += slice_length(columns)) {
      with_constant<kTileTokens>(smaller(kTileTokens, input.tokens - token), [&](auto tokens) {
        multiply_float_slice<Format, tokens.value>(panel + packed_panel_bytes<Format>(first),
                                                   smaller(slice_length(columns), columns - first),
                                                   x + first, columns, totals + token);
      });
    }
  }
}

template <class Format>
void multiply_panel(const uint8_t* panel, const MatMulInput& input, PanelSums* totals) {
  if constexpr (Format::kQuantized) {
    using Base = typename BaseOf<Format>::Type;
    constexpr int kBlockGroups = PackedBlock<Format>::kGroups;
    if (input.form == InputForm::wide) {
      multiply_quantized<Base, WideGroup>(panel, kBlockGroups, input, totals);
    } else if constexpr (input_form<Format>(ActivationWidth::int8) == InputForm::narrow) {
      multiply_quantized<Base, NarrowGroup>(panel, kBlockGroups, input, totals);
    }
  } else {
    multiply_floats<Format>(panel, input, totals);
  }
}

inline void multiply_panels(const PackedMatrix& matrix, int first_panel, int last_panel,
                            const MatMulInput& input, float* out, uint8_t* scratch) {
  void (*multiply)(const uint8_t*, const MatMulInput&, PanelSums*) = nullptr;
  visit_format(matrix.type, [&]<class Format>(Format) { multiply = multiply_panel<Format>; });
  auto* totals = reinterpret_cast<PanelSums*>(scratch);
  for (int panel = first_panel; panel < last_panel; ++panel) {
    __builtin_memset(scratch, 0, input.tokens * sizeof(PanelSums));
    multiply(matrix.data + panel * matrix.panel_bytes, input, totals);
    const int rows = smaller(kPanelRows, matrix.rows - panel * kPanelRows);
    for (int token = 0; token < input.tokens; ++token) {
      float* to = out + static_cast<size_t>(token) * matrix.rows + panel * kPanelRows;
      if (rows == kPanelRows) {
        __builtin_memcpy(to, totals[token], sizeof(PanelSums));
      } else {
        __builtin_memcpy(to, totals[token], rows * sizeof(float));
      }
    }
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
