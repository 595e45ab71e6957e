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
ISOBIT_INLINE void add_step(const uint8_t* lines, const uint8_t* first, const uint8_t* second) {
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
}

// With kFirstPass, the weights have yet to come from memory.
template <LongForm kForm, bool kTwoTiles, bool kFirstPass>
[[gnu::noinline]] void sum_tiles(const LongBlock& block, Lookahead& shared_lookahead,
                                 const ResultWriter<kForm>& earlier, LineSums* sums) {
  clear_tile<0>();
  clear_tile<1>();
  clear_tile<2>();
  clear_tile<3>();
  // Copies can stay in registers, where a tile's load might read any other memory.
  Lookahead lookahead = shared_lookahead;
  ResultWriter<kForm> writer = earlier;
  const int step_bytes = block.tokens * kTokenLines<kForm> * kLineBytes;
  const uint8_t* lines = block.lines;
  const uint8_t* first = block.weights[0];
  const uint8_t* second = block.weights[1];
  Prefetcher prefetchers[] = {{first, block.prefetch}, {second, block.prefetch}};
  constexpr bool kSplits = kFirstPass && kForm == LongForm::planes;
  // A tile cannot be loaded from stores that are still under way.
  constexpr int kSplitLead = 2;
  if constexpr (kSplits) block.splitter->split(kSplitLead);
  for (int left = block.steps; left > 0; --left, lines += step_bytes) {
    add_step<kTwoTiles>(lines, first, second);
    first += kPanelStepBytes;
    second += kPanelStepBytes;
    if constexpr (kSplits) {
      block.splitter->split(1);
    } else if constexpr (kFirstPass) {
      prefetchers[0].advance_to(first);
      prefetchers[1].advance_to(second);
    }
    lookahead.step();
    writer.write_token();
  }
  store_tile<0>(sums[0][0], sizeof(LineSums));
  store_tile<1>(sums[0][1], sizeof(LineSums));
  if constexpr (kTwoTiles) {
    store_tile<2>(sums[kAmxTokens][0], sizeof(LineSums));
    store_tile<3>(sums[kAmxTokens][1], sizeof(LineSums));
  }
  writer.finish();
  shared_lookahead = lookahead;
}

template <LongForm kItsForm>
struct TileAdder {
  static constexpr LongForm kForm = kItsForm;
  static constexpr int kTokens = 2 * kAmxTokens / kTokenLines<kForm>;

  static BandLimits band(int tokens) {
    if constexpr (kForm == LongForm::planes) return kAmxPlanesBand;
    return tokens < kLeastLargeBandTokens ? kAmxBand : kAmxLargeBand;
  }

  static void sum(const LongBlock& block, Lookahead& lookahead, const ResultWriter<kForm>& earlier,
                  LineSums* sums) {
    const bool first_pass = block.splitter != nullptr || block.prefetch != Prefetch::none;
    const auto kernel =
        block.tokens * kTokenLines<kForm> > kAmxTokens
            ? (first_pass ? sum_tiles<kForm, true, true> : sum_tiles<kForm, true, false>)
            : (first_pass ? sum_tiles<kForm, false, true> : sum_tiles<kForm, false, false>);
    kernel(block, lookahead, earlier, sums);
  }
};

template <LongForm kForm>
void multiply(const PackedMatrix& matrix, const MatMulPart& part, const LongInput& input,
              float* out, uint8_t* scratch) {
  const TileRegisters registers(kShapes);
  LongMatMul<TileAdder<kForm>>::multiply(matrix, part, input, out, scratch);
}

template <LongForm kForm>
LongMethod tile_method(int tokens) {
  return {LongMatMul<TileAdder<kForm>>::place, multiply<kForm>, TileAdder<kForm>::band(tokens)};
}

LongMethod method_for(TensorType type, int tokens) {
  // Splitting q16 into planes costs as much as one tile of vectors does.
  constexpr int kLeastSplitTokens = kRegisterTokens * kBlockPanels + 1;
  if (tokens < (type == TensorType::r8 ? kLeastAmxTokens : kLeastSplitTokens))
    return avx512::long_kernels().method_for(type, tokens);
  return type == TensorType::r8 ? tile_method<LongForm::signed_bytes>(tokens)
                                : tile_method<LongForm::planes>(tokens);
}

}  // namespace

LongKernels long_kernels() {
  LongKernels table = avx512::long_kernels();
  table.method_for = method_for;
  return table;
}

}  // namespace isobit::cpu::amx
