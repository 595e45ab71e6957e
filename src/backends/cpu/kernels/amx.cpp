// The quantized matmul for many tokens on Intel's AMX. It gives each group's integer sums, and
// AVX-512 does the rest.

#include "backends/cpu/kernels/simd.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/amx_registers.h"
#include "backends/cpu/kernels/long_sums.h"
#include "backends/cpu/kernels/panel_reader.h"

namespace isobit::cpu::amx {
namespace {

// One group of kAmxTokens tokens. They are stored [token / kAmxTokens][group].
struct TokensGroup {
  int8_t codes[kAmxTokens][kGroupSize];
  float scales[kAmxTokens];
  float scaled_sums[kAmxTokens];
};
static_assert(sizeof(TokensGroup) <= kLeastAmxTokens * sizeof(WideGroup));

TokensGroup* groups_of(const MatMulInput& input, int token) {
  return static_cast<TokensGroup*>(input.groups) +
         token / kAmxTokens * (input.columns / kGroupSize);
}

const Kernels& vector_kernels() {
  static const Kernels kKernels = avx512::kernels();
  return kKernels;
}

void quantize(const MatMulInput& input, float bound, int token) {
  if (input.form != InputForm::amx) return vector_kernels().quantize(input, bound, token);
  constexpr int kBatch = 32;
  const int count = input.columns / kGroupSize;
  const int slot = token % kAmxTokens;
  for (int first = 0; first < count; first += kBatch) {
    NarrowGroup batch[kBatch];
    const int groups = smaller(kBatch, count - first);
    const float* x = input.floats + (static_cast<size_t>(token) * count + first) * kGroupSize;
    vector_kernels().quantize({InputForm::narrow, groups * kGroupSize, 1, x, batch}, bound, 0);
    for (int i = 0; i < groups; ++i) {
      TokensGroup& to = groups_of(input, token)[first + i];
      __builtin_memcpy(to.codes[slot], batch[i].codes, kGroupSize);
      to.scales[slot] = batch[i].scale;
      to.scaled_sums[slot] = batch[i].scaled_sum;
      // Stale bytes in the unused slots could be subnormal, and so slow.
      for (int unused = slot + 1; token + 1 == input.tokens && unused < kAmxTokens; ++unused) {
        to.scales[unused] = to.scaled_sums[unused] = 0;
      }
    }
  }
}

// One group of a panel. Halves that are scaled apart are multiplied apart, each beside zeros.
template <int kParts, bool kHasOffset>
struct PanelGroup {
  template <class Packed>
  ISOBIT_INLINE void fill(const Packed& packed) {
    ISOBIT_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      const Words all = packed.codes(quad, 0);
      codes[0][quad] = kParts == 1 ? all : all & 0xffff;
      if constexpr (kParts == 2) codes[1][quad] = all & 0xffff0000;
    }
    scales[0] = packed.scale(0);
    if constexpr (kHasOffset) scales[1] = packed.offset(0);
    for (int half = 0; kParts == 2 && half < 2; ++half)
      scales[1 + half] = packed.half_scale(half, 0);
  }

  // sums is [part][token].
  ISOBIT_INLINE void accumulate(const Words* sums, const TokensGroup& x, Floats* acc) const {
    ISOBIT_UNROLL
    for (int token = 0; token < kAmxTokens; ++token) {
      Floats dot = to_floats(sums[token]);
      if constexpr (kParts == 2)
        dot = fused(dot, scales[1], to_floats(sums[kAmxTokens + token]) * scales[2]);
      acc[token] = fused(dot * scales[0], Floats(x.scales[token]), acc[token]);
      if constexpr (kHasOffset)
        acc[token] = fused(scales[1], Floats(x.scaled_sums[token]), acc[token]);
    }
  }

  static_assert(kParts == 1 || !kHasOffset);
  Words codes[kParts][kQuads];
  Floats scales[kParts == 2 ? 3 : 1 + kHasOffset];  // the group's, then its offset or its halves'
};

// Tile registers are not renamed, so neighbouring products take different ones.
constexpr int kSumTiles = 4;
constexpr int kTokenTiles = 4;
constexpr int kWeightTiles = 6;
constexpr TileRegisters::Shapes kShapes = {
    .row_bytes = {64, 64, 64, 64, kGroupSize, kGroupSize, 64, 64},
    .rows = {kAmxTokens, kAmxTokens, kAmxTokens, kAmxTokens, kAmxTokens, kAmxTokens, kQuads,
             kQuads}};

using PanelTotals = Floats[kAmxTokens];

// Adds one slice of each panel, times kAmxTokens tokens, to its totals. The products run ahead of
// the floats, since a stored tile cannot be read at once.
template <int kParts, bool kHasOffset>
[[gnu::noinline]] void multiply_slice(const PanelGroup<kParts, kHasOffset>* weights, int panels,
                                      const TokensGroup* x, int groups, SlowFetch& next_block,
                                      PanelTotals* totals) {
  constexpr int kLead = 3;
  constexpr int kRing = 8 / kParts;
  Words sums[kRing * kParts][kAmxTokens];
  const auto* ahead = weights;
  const auto* const last = weights + panels * groups - 1;
  const TokensGroup* x_ahead = x;
  unsigned products = 0;
  const auto start_group = [&]() ISOBIT_INLINE_LAMBDA {
    with_constant<kSumTiles / kParts>(
        products % kSumTiles / kParts + 1, [&](auto turn) ISOBIT_INLINE_LAMBDA {
          constexpr int kFirst = (turn.value - 1) * kParts;
          constexpr int kTokens = kTokenTiles + turn.value % 2;
          const auto start = [&]<int kPart>() ISOBIT_INLINE_LAMBDA {
            constexpr int kWeights = kWeightTiles + (kFirst + kPart) % 2;
            load_tile<kWeights>(ahead->codes[kPart], sizeof(Words));
            clear_tile<kFirst + kPart>();
            add_tile_product<kFirst + kPart, kTokens, kWeights>();
            store_tile<(kFirst + kPart + kSumTiles - 1) % kSumTiles>(
                sums[(products + kPart - 1) % (kRing * kParts)], sizeof(Words));
          };
          load_tile<kTokens>(x_ahead->codes, kGroupSize);
          start.template operator()<0>();
          if constexpr (kParts == 2) start.template operator()<1>();
        });
    products += kParts;
    for (size_t line = 0; line < sizeof *ahead; line += sizeof(Words))
      __builtin_prefetch(reinterpret_cast<const char*>(ahead + kLead) + line);
    if (ahead != last) ++ahead;
    if (++x_ahead == x + groups) x_ahead = x;
  };

#pragma GCC unroll 1
  for (int i = 0; i < kLead; ++i) start_group();
  for (int panel = 0; panel < panels; ++panel) {
    PanelTotals acc;
    ISOBIT_UNROLL
    for (Floats& each : acc) each = Floats(0.0f);
#pragma GCC unroll 1
    for (int group = 0; group < groups; ++group, ++weights) {
      const Words* ready = sums[(products - kLead * kParts) % (kRing * kParts)];
      start_group();
      next_block.step();
      weights->accumulate(ready, x[group], acc);
    }
    ISOBIT_UNROLL
    for (int token = 0; token < kAmxTokens; ++token)
      totals[panel][token] = totals[panel][token] + acc[token];
  }
}

// Some adjacent panels, and their totals as [token / kAmxTokens][panel].
struct Block {
  const uint8_t* first_panel;
  size_t panel_bytes;
  int panels;
  PanelTotals* totals;
};

template <class Format>
void multiply_block(const Block& block, int block_groups, const MatMulInput& input) {
  constexpr int kParts = Format::kSubScales == SubScales::per_16 ? 2 : 1;
  using SignedBytes = Arithmetic<NarrowGroup, kQuads, false, false, Format::kHasOffset, false>;
  using Unpacked = PanelGroup<kParts, Format::kHasOffset>;
  static_assert(sizeof(Unpacked) <= kUnpackedGroupBytes);
  const int token_blocks = divide_up(input.tokens, kAmxTokens);
  auto* unpacked = reinterpret_cast<Unpacked*>(block.totals + token_blocks * block.panels);
  PanelReader<Format, SignedBytes> readers[kAmxPanels];
  for (int i = 0; i < block.panels; ++i)
    readers[i] = {block.first_panel + i * block.panel_bytes, block_groups, input.prefetch};
  const size_t bytes = block.panels * block.panel_bytes;
  SlowFetch next_block(block.first_panel + bytes, bytes,
                       input.columns / kGroupSize * block.panels * token_blocks);
  for (int first = 0; first < input.columns / kGroupSize;) {
    const int groups = activation_run(input.columns, input.tokens, first, 0).groups;
#pragma GCC unroll 1
    for (int i = 0; i < block.panels; ++i) {
      readers[i].read(groups, [&](const auto& weights, int index) ISOBIT_INLINE_LAMBDA {
        unpacked[i * groups + index].fill(weights);
      });
    }
    for (int i = 0; i < token_blocks; ++i) {
      multiply_slice(unpacked, block.panels, groups_of(input, i * kAmxTokens) + first, groups,
                     next_block, block.totals + i * block.panels);
    }
    first += groups;
  }
}

void matmul(const PackedMatrix& matrix, int first_panel, int last_panel, const MatMulInput& input,
            float* out, uint8_t* scratch) {
  if (input.form != InputForm::amx) {
    return vector_kernels().matmul(matrix, first_panel, last_panel, input, out, scratch);
  }
  const TileRegisters registers(kShapes);
  // With one block of tokens, nothing is gained by reading several panels side by side.
  const int most = input.tokens > kAmxTokens ? kAmxPanels : 1;
  for (int panel = first_panel; panel < last_panel; panel += most) {
    const Block block = {matrix.data + panel * matrix.panel_bytes, matrix.panel_bytes,
                         smaller(most, last_panel - panel),
                         reinterpret_cast<PanelTotals*>(scratch)};
    __builtin_memset(scratch, 0,
                     sizeof(PanelTotals) * divide_up(input.tokens, kAmxTokens) * block.panels);
    visit_format(matrix.type, [&]<class Format>(Format) {
      if constexpr (suits_amx<Format>()) {
        multiply_block<typename BaseOf<Format>::Type>(block, PackedBlock<Format>::kGroups, input);
      }
    });
    for (int token = 0; token < input.tokens; ++token) {
      for (int i = 0; i < block.panels; ++i) {
        const int row = (panel + i) * kPanelRows;
        const auto inside =
            static_cast<__mmask16>((1 << smaller(kPanelRows, matrix.rows - row)) - 1);
        _mm512_mask_storeu_ps(
            out + static_cast<size_t>(token) * matrix.rows + row, inside,
            block.totals[token / kAmxTokens * block.panels + i][token % kAmxTokens].lanes);
      }
    }
  }
}

}  // namespace

Kernels kernels() {
  Kernels table = vector_kernels();
  table.has_amx = true;
  table.quantize = quantize;
  table.matmul = matmul;
  table.long_sums = long_kernels();
  return table;
}

}  // namespace isobit::cpu::amx
