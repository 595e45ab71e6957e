#pragma once

#include "backends/cpu/kernels/multiply_group.h"
#include "formats/formats.h"

namespace isobit::cpu::ISOBIT_ISA {

using PanelSums = Floats[kPanelTiles];

// Up to this many tokens, reading the weights is what takes the time, so they are not unpacked.
inline constexpr int kStreamedTokens = 4;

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

// Calls visit(weights, index) for groups [first, first + count) of a panel.
template <class Format, class Group, class Visit>
ISOBIT_INLINE void for_each_group(const uint8_t* panel, int first, int count, const Visit& visit) {
  constexpr int kGroupBytes = PackedBlock<Format>::kBytes / Format::kGroups;
  const uint8_t* block = panel + first / Format::kGroups * packed_block_bytes<Format>();
  for (int index = 0; index < count; block += PackedBlock<Format>::kBytes) {
#pragma GCC unroll 1
    for (int group = 0; group < Format::kGroups; ++group, ++index) {
      prefetch_next_window<kGroupBytes>(block + group * kGroupBytes);
      visit(PackedGroup<Format, Group>{block, group}, index);
    }
  }
}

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
[[gnu::noinline]] void stream_panel(const uint8_t* panel, const MatMulInput& input,
                                    PanelSums* totals) {
  for (int first = 0; first < input.columns / kGroupSize;) {
    const ActivationRun run = activation_run(input.columns, kTokens, first, 0);
    const Group* x = static_cast<const Group*>(input.groups) + run.start;
    add_slice<kTokens>(totals, [&](PanelSums* acc) ISOBIT_INLINE_LAMBDA {
      for_each_group<Format, Group>(
          panel, first, run.groups, [&](const auto& weights, int index) ISOBIT_INLINE_LAMBDA {
            multiply_group<Format, kTokens>(weights, x + index * kTokens, acc);
          });
    });
    first += run.groups;
  }
}

template <class Format, class Group, int kTokens>
[[gnu::noinline]] void multiply_slice(const UnpackedGroup<Format, Group>* weights, int groups,
                                      const Group* x, PanelSums* totals) {
  add_slice<kTokens>(totals, [&](PanelSums* acc) ISOBIT_INLINE_LAMBDA {
    for (int group = 0; group < groups; ++group, x += kTokens) {
      prefetch_ahead<kTokens * sizeof(Group)>(reinterpret_cast<const uint8_t*>(x));
      multiply_group<Format, kTokens>(weights[group], x, acc);
    }
  });
}

template <class Format, class Group>
void multiply_quantized(const uint8_t* panel, const MatMulInput& input, PanelSums* totals) {
  if (input.tokens <= kStreamedTokens) {
    with_constant<kStreamedTokens>(input.tokens, [&](auto tokens) {
      stream_panel<Format, Group, tokens.value>(panel, input, totals);
    });
    return;
  }
  static_assert(sizeof(UnpackedGroup<Format, Group>) <= kUnpackedGroupBytes);
  auto* unpacked = reinterpret_cast<UnpackedGroup<Format, Group>*>(totals + input.tokens);
  for (int first = 0; first < input.columns / kGroupSize;) {
    const int groups = activation_run(input.columns, input.tokens, first, 0).groups;
    for_each_group<Format, Group>(panel, first, groups, [&](const auto& weights, int index) {
      unpacked[index].fill(weights);
    });
    for (int token = 0; token < input.tokens; token += kTileTokens) {
      const ActivationRun run = activation_run(input.columns, input.tokens, first, token);
      const Group* x = static_cast<const Group*>(input.groups) + run.start;
      with_constant<kTileTokens>(run.tokens, [&](auto tokens) {
        multiply_slice<Format, Group, tokens.value>(unpacked, groups, x, totals + token);
      });
    }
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
    for (int column = 0; column < length; ++column, weights += packed_block_bytes<Format>()) {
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
        multiply_float_slice<Format, tokens.value>(panel + first * packed_block_bytes<Format>(),
                                                   smaller(slice_length(columns), columns - first),
                                                   x + first, columns, totals + token);
      });
    }
  }
}

template <class Format>
void multiply_panel(const uint8_t* panel, const MatMulInput& input, PanelSums* totals) {
  if constexpr (!Format::kQuantized) {
    multiply_floats<Format>(panel, input, totals);
  } else if (input.form == InputForm::wide) {
    multiply_quantized<Format, WideGroup>(panel, input, totals);
  } else if constexpr (input_form<Format>(ActivationWidth::int8) == InputForm::narrow) {
    multiply_quantized<Format, NarrowGroup>(panel, input, totals);
  }
}

inline void matmul(const PackedMatrix& matrix, int first_panel, int last_panel,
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
