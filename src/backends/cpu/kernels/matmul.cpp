#include "backends/cpu/kernels/simd.h"

#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/multiply_group.h"
#include "backends/cpu/kernels/panel_reader.h"

namespace isobit::cpu::ISOBIT_ISA {
namespace {

static_assert(kMostBlockPanels % kBlockPanels == 0);

// Adjacent panels that are multiplied together. Those past `count` repeat the last.
struct Block {
  const uint8_t* panels[kBlockPanels];
  int count;
  size_t bytes;
};

using BlockSums = Floats[kBlockTiles];

// Up to this many tokens, reading the weights is what takes the time, so they are not unpacked.
// With a codebook the look-ups take it, and more kernels would gain little.
template <class Format>
inline constexpr int kStreamedTokens = kRegisterTokens == 1   ? 0
                                       : Format::kHasCodebook ? 1
                                                              : 4;

// Runs accumulate(acc) on zeroed accumulators, then adds them to `totals` from `first_tile` on.
template <int kTokens, int kTiles, class Accumulate>
ISOBIT_INLINE void add_slice(BlockSums* totals, int first_tile, const Accumulate& accumulate) {
  Floats acc[kTokens][kTiles];
  ISOBIT_UNROLL
  for (int i = 0; i < kTokens * kTiles; ++i) acc[i / kTiles][i % kTiles] = Floats(0.0f);
  accumulate(acc);
  ISOBIT_UNROLL
  for (int i = 0; i < kTokens * kTiles; ++i) {
    Floats& total = totals[i / kTiles][first_tile + i % kTiles];
    total = total + acc[i / kTiles][i % kTiles];
  }
}

template <class Format, class Group, int kTokens>
[[gnu::noinline]] void stream_panel(const uint8_t* panel, int block_groups,
                                    const MatMulInput& input, BlockSums* totals, int first_tile) {
  using Sums = ArithmeticOf<Format, Group, true>;
  PanelReader<Format, Sums> reader(panel, block_groups, input.prefetch);
  for (int first = 0; first < input.columns / kGroupSize;) {
    const ActivationRun run = activation_run(input.columns, kTokens, first, 0);
    const Group* x = static_cast<const Group*>(input.groups) + run.start;
    add_slice<kTokens, kPanelTiles>(totals, first_tile, [&](auto* acc) ISOBIT_INLINE_LAMBDA {
      reader.read(run.groups, [&](const auto& weights, int index) ISOBIT_INLINE_LAMBDA {
        multiply_group<Sums, kTokens>(weights, x + index * kTokens, acc);
      });
    });
    first += run.groups;
  }
}

template <class Sums, int kTokens>
[[gnu::noinline]] void multiply_run(const UnpackedGroup<Sums>* weights, const ActivationRun& run,
                                    const typename Sums::Group* x, SlowFetch& next_block,
                                    BlockSums* totals) {
  const int stride = kRegisterTokens == kTileTokens ? kTokens : run.tokens;
  add_slice<kTokens, kBlockTiles>(totals, 0, [&](BlockSums* acc) ISOBIT_INLINE_LAMBDA {
    for (const auto* end = weights + run.groups; weights != end; ++weights, x += stride) {
      prefetch_ahead<kTokens * sizeof *x>(reinterpret_cast<const uint8_t*>(x));
      next_block.step();
      multiply_group<Sums, kTokens>(*weights, x, acc);
    }
  });
}

template <class Sums>
[[gnu::noinline]] void multiply_slice(const UnpackedGroup<Sums>* weights, int first_group,
                                      const MatMulInput& input, SlowFetch& next_block,
                                      BlockSums* totals) {
  for (int token = 0; token < input.tokens; token += kRegisterTokens) {
    const int in_tile = token % kTileTokens;
    const ActivationRun run =
        activation_run(input.columns, input.tokens, first_group, token - in_tile);
    const auto* x = static_cast<const typename Sums::Group*>(input.groups) + run.start + in_tile;
    with_constant<kRegisterTokens>(smaller(kRegisterTokens, run.tokens), [&](auto tokens) {
      multiply_run<Sums, tokens.value>(weights, run, x, next_block, totals + token);
    });
  }
}

template <class Format, class Group>
void multiply_quantized(const Block& block, int block_groups, const MatMulInput& input,
                        BlockSums* totals) {
  if constexpr (kStreamedTokens < Format >> 0) {
    if (input.tokens <= kStreamedTokens<Format>) {
      with_constant<kStreamedTokens<Format>>(input.tokens, [&](auto tokens) {
        for (int i = 0; i < block.count; ++i) {
          stream_panel<Format, Group, tokens.value>(block.panels[i], block_groups, input, totals,
                                                    i * kPanelTiles);
        }
      });
      return;
    }
  }
  using Sums = ArithmeticOf<Format, Group, false>;
  using Unpacked = UnpackedGroup<Sums>;
  static_assert(sizeof(Unpacked) <= kMostBlockPanels * kUnpackedGroupBytes);
  auto* unpacked = reinterpret_cast<Unpacked*>(totals + input.tokens);
  PanelReader<Format, Sums> readers[kBlockPanels];
  for (int i = 0; i < kBlockPanels; ++i)
    readers[i] = {block.panels[i], block_groups, input.prefetch};
  // Unpacking would otherwise wait for memory, which would idle during the arithmetic.
  SlowFetch next_block(block.panels[0] + block.bytes, block.bytes,
                       input.columns / kGroupSize * divide_up(input.tokens, kRegisterTokens));
  for (int first = 0; first < input.columns / kGroupSize;) {
    const int groups = activation_run(input.columns, input.tokens, first, 0).groups;
#pragma GCC unroll 1
    for (int i = 0; i < kBlockPanels; ++i) {
      readers[i].read(groups, [&](const auto& weights, int index)
                                  ISOBIT_INLINE_LAMBDA { unpacked[index].fill(i, weights); });
    }
    multiply_slice(unpacked, first, input, next_block, totals);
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
[[gnu::noinline]] void multiply_float_slice(const Block& block, int first, int last, const float* x,
                                            size_t columns, BlockSums* totals) {
  add_slice<kTokens, kBlockTiles>(totals, 0, [&](BlockSums* acc) ISOBIT_INLINE_LAMBDA {
    for (int column = first; column < last; ++column) {
      BlockSums weights;
      ISOBIT_UNROLL
      for (int tile = 0; tile < kBlockTiles; ++tile) {
        const uint8_t* from = block.panels[tile / kPanelTiles] + packed_panel_bytes<Format>(column);
        if (tile % kPanelTiles == 0) prefetch_ahead<1>(from);
        weights[tile] = load_weights<Format>(from + tile % kPanelTiles * kLanes * Format::kBytes);
      }
      ISOBIT_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const Floats element(x[token * columns + column]);
        ISOBIT_UNROLL
        for (int tile = 0; tile < kBlockTiles; ++tile) {
          acc[token][tile] = fused(weights[tile], element, acc[token][tile]);
        }
      }
    }
  });
}

template <class Format>
void multiply_floats(const Block& block, const MatMulInput& input, BlockSums* totals) {
  const int columns = input.columns;
  for (int token = 0; token < input.tokens; token += kTileTokens) {
    const float* x = input.floats + static_cast<size_t>(token) * columns;
    for (int first = 0; first < columns; first += slice_length(columns)) {
      const int last = smaller(first + slice_length(columns), columns);
      with_constant<kTileTokens>(smaller(kTileTokens, input.tokens - token), [&](auto tokens) {
        multiply_float_slice<Format, tokens.value>(block, first, last, x, columns, totals + token);
      });
    }
  }
}

template <class Format>
void multiply_block(const Block& block, const MatMulInput& input, BlockSums* totals) {
  if constexpr (Format::kQuantized) {
    using Base = typename BaseOf<Format>::Type;
    constexpr int kBlockGroups = PackedBlock<Format>::kGroups;
    if (input.form == InputForm::wide) {
      multiply_quantized<Base, WideGroup>(block, kBlockGroups, input, totals);
    } else if constexpr (int8_form<Format>(kByteDot) != InputForm::wide) {
      multiply_quantized<Base, NarrowGroup>(block, kBlockGroups, input, totals);
    }
  } else {
    multiply_floats<Format>(block, input, totals);
  }
}

}  // namespace

void matmul(const PackedMatrix& matrix, int first_panel, int last_panel, const MatMulInput& input,
            float* out, uint8_t* scratch) {
  void (*multiply)(const Block&, const MatMulInput&, BlockSums*) = nullptr;
  visit_format(matrix.type, [&]<class Format>(Format) { multiply = multiply_block<Format>; });
  auto* totals = reinterpret_cast<BlockSums*>(scratch);
  for (int panel = first_panel; panel < last_panel; panel += kBlockPanels) {
    Block block = {.count = smaller(kBlockPanels, last_panel - panel)};
    block.bytes = block.count * matrix.panel_bytes;
    for (int i = 0; i < kBlockPanels; ++i) {
      block.panels[i] = matrix.data + smaller(panel + i, last_panel - 1) * matrix.panel_bytes;
    }
    __builtin_memset(scratch, 0, input.tokens * sizeof(BlockSums));
    multiply(block, input, totals);
    const int rows = smaller(block.count * kPanelRows, matrix.rows - panel * kPanelRows);
    for (int token = 0; token < input.tokens; ++token) {
      float* to = out + static_cast<size_t>(token) * matrix.rows + panel * kPanelRows;
      if (rows == kBlockPanels * kPanelRows) {
        __builtin_memcpy(to, totals[token], sizeof(BlockSums));
      } else {
        __builtin_memcpy(to, totals[token], rows * sizeof(float));
      }
    }
  }
}

}  // namespace isobit::cpu::ISOBIT_ISA
