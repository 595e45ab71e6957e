// r8 and q16 for many tokens on Intel's AMX, whose tiles hold the sums for a whole row.

#include "backends/cpu/kernels/simd.h"

#include "backends/cpu/kernels/amx_registers.h"
#include "backends/cpu/kernels/long_matmul.h"
#include "backends/cpu/kernels/long_sums.h"

namespace isobit::cpu::avx512 {
LongKernels long_kernels();
}

namespace isobit::cpu::amx {
namespace {

// Two tiles of the tokens' lines times two of weights give the first four.
constexpr int kLineTiles = 4;
constexpr int kWeightTiles = 6;
constexpr TileRegisters::Shapes kShapes = {.row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                                           .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

template <bool kTwoTiles>
[[gnu::noinline]] void sum_tiles(const LongBlock& block, int step_bytes, Lookahead& lookahead,
                                 LineSums* sums) {
  clear_tile<0>();
  clear_tile<1>();
  clear_tile<2>();
  clear_tile<3>();
  const uint8_t* lines = block.lines;
  const uint8_t* first = block.weights[0];
  const uint8_t* second = block.weights[1];
  Prefetcher prefetchers[] = {{first, block.prefetch}, {second, block.prefetch}};
  // A tile cannot be loaded from stores that are still under way.
  constexpr int kSplitLead = 2;
  if (block.splitter != nullptr) block.splitter->split(kSplitLead);
  for (int left = block.steps; left > 0; --left, lines += step_bytes) {
    load_tile<kLineTiles>(lines, kLineBytes);
    load_tile<kWeightTiles>(first, kLineBytes);
    add_tile_product<0, kLineTiles, kWeightTiles>();
    load_tile<kWeightTiles + 1>(second, kLineBytes);
    add_tile_product<1, kLineTiles, kWeightTiles + 1>();
    if constexpr (kTwoTiles) {
      load_tile<kLineTiles + 1>(lines + kAmxTokens * kLineBytes, kLineBytes);
      add_tile_product<2, kLineTiles + 1, kWeightTiles>();
      add_tile_product<3, kLineTiles + 1, kWeightTiles + 1>();
    }
    prefetchers[0].advance_to(first += kPanelStepBytes);
    prefetchers[1].advance_to(second += kPanelStepBytes);
    lookahead.step();
    if (block.splitter != nullptr) block.splitter->split(1);
  }
  store_tile<0>(sums[0][0], sizeof(LineSums));
  store_tile<1>(sums[0][1], sizeof(LineSums));
  if constexpr (kTwoTiles) {
    store_tile<2>(sums[kAmxTokens][0], sizeof(LineSums));
    store_tile<3>(sums[kAmxTokens][1], sizeof(LineSums));
  }
}

template <LongForm kItsForm>
struct TileAdder {
  static constexpr LongForm kForm = kItsForm;
  static constexpr BandLimits kBand = kForm == LongForm::planes ? kAmxPlanesBand : kAmxBand;
  static constexpr int kTokens = 2 * kAmxTokens / kTokenLines<kForm>;

  static void sum(const LongBlock& block, Lookahead& lookahead, LineSums* sums) {
    const int lines = block.tokens * kTokenLines<kForm>;
    (lines > kAmxTokens ? sum_tiles<true> : sum_tiles<false>)(block, lines * kLineBytes, lookahead,
                                                              sums);
  }
};

template <LongForm kForm>
void multiply(const PackedMatrix& matrix, const MatMulPart& part, const LongInput& input,
              float* out, uint8_t* scratch) {
  const TileRegisters registers(kShapes);
  LongMatMul<TileAdder<kForm>>::multiply(matrix, part, input, out, scratch);
}

template <LongForm kForm>
constexpr LongMethod kTileMethod = {LongMatMul<TileAdder<kForm>>::place, multiply<kForm>,
                                    TileAdder<kForm>::kBand};

LongMethod method_for(TensorType type, int tokens) {
  // Splitting q16 into planes costs as much as one tile of vectors does.
  constexpr int kLeastSplitTokens = kRegisterTokens * kBlockPanels + 1;
  if (tokens < (type == TensorType::r8 ? kLeastAmxTokens : kLeastSplitTokens))
    return avx512::long_kernels().method_for(type, tokens);
  return type == TensorType::r8 ? kTileMethod<LongForm::signed_bytes>
                                : kTileMethod<LongForm::planes>;
}

}  // namespace

LongKernels long_kernels() {
  LongKernels table = avx512::long_kernels();
  table.method_for = method_for;
  return table;
}

}  // namespace isobit::cpu::amx
