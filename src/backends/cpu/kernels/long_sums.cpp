// r8 and q16 in vector registers.

#include "backends/cpu/kernels/simd.h"

#include "backends/cpu/kernels/long_matmul.h"
#include "backends/cpu/kernels/long_sums.h"
#include "formats/long_row_quantizer.h"

namespace isobit::cpu::ISOBIT_ISA {
namespace {

// How many tokens' sums the registers hold. Magnitudes need more of them for other things.
template <LongForm kForm>
constexpr int kMostTokens = kForm == LongForm::magnitudes ? 4 : kRegisterTokens* kBlockPanels;

template <LongForm kForm>
ISOBIT_INLINE Words add_products(Words sum, Words weights, const uint8_t* word) {
  if constexpr (kForm == LongForm::pairs) {
    return add_dot_pairs(sum, weights, broadcast_word(word));
  } else if constexpr (kForm == LongForm::magnitudes) {
    const Words flipped = weights ^ broadcast_word(word + kLineBytes);
    return add_dot_pairs(sum, dot_bytes(broadcast_word(word), flipped), splat_pair(1));
  } else {
    return add_dot_quads(sum, broadcast_word(word), weights);
  }
}

// Adds the products of one word of each row and token.
template <LongForm kForm, int kTokens, int kPanels>
ISOBIT_INLINE void add_word(const uint8_t* const* weights, size_t at, const uint8_t* words,
                            Words* acc) {
  constexpr int kTiles = kPanels * kPanelTiles;
  Words codes[kTiles];
  ISOBIT_UNROLL
  for (int tile = 0; tile < kTiles; ++tile)
    codes[tile] =
        load<Words>(weights[tile / kPanelTiles] + at + tile % kPanelTiles * sizeof(Words));
  ISOBIT_UNROLL
  for (int i = 0; i < kTokens * kTiles; ++i) {
    const uint8_t* word = words + i / kTiles * kTokenLines<kForm> * kLineBytes;
    acc[i] = add_products<kForm>(acc[i], codes[i % kTiles], word);
  }
}

// The sums of kPanels of a block's panels.
template <LongForm kForm, int kTokens, int kPanels>
[[gnu::noinline]] void sum_panels(const LongBlock& block, int first_panel, Lookahead& lookahead,
                                  LineSums* sums) {
  constexpr int kTiles = kPanels * kPanelTiles;
  constexpr int kSums = kTokens * kTiles;
  // With few sums, each would wait for its own last product.
  constexpr int kChains = kSums == 1 ? 4 : kSums < 4 ? 2 : 1;
  // Words between prefetches. Only VNNI has them unrolled: elsewhere the compiler would regroup
  // their sums or hoist their loads, and run out of registers.
  constexpr int kStrideWords = 4;
  constexpr int kUnrolledWords = kByteDot == ByteDot::unsigned_quads ? kStrideWords : kChains;
  constexpr int kWordBytes = 4 * kPanelRows;
  constexpr int kTokenBytes = kTokenLines<kForm> * kLineBytes;
  constexpr bool kWide = kForm == LongForm::pairs;
  const uint8_t* weights[kPanels];
  Prefetcher prefetchers[kPanels];
  for (int i = 0; i < kPanels; ++i) {
    weights[i] = block.weights[first_panel + i];
    prefetchers[i] = {weights[i], block.prefetch};
  }
  if constexpr (kWide) {
    for (int i = 0; i < 2 * kTokens * kTiles; ++i)
      sums[i / kTiles][first_panel + i % kTiles / kPanelTiles][i % kPanelTiles] = Words{};
  }
  // What int32 holds: a whole row of r8, or a block of q16.
  const int run_steps = kWide ? 2 * kLongBlock / kLineBytes : block.steps;
  const uint8_t* lines = block.lines;
  for (size_t at = 0; at < static_cast<size_t>(block.steps) * kPanelStepBytes;) {
    Words acc[kChains][kSums];
    ISOBIT_UNROLL
    for (int i = 0; i < kChains * kSums; ++i) acc[i / kSums][i % kSums] = Words{};
#pragma GCC unroll 1
    for (int step = 0; step < run_steps; ++step, lines += kTokens * kTokenBytes) {
      lookahead.step();
#pragma GCC unroll 1
      for (int stride = 0; stride < kLineWords; stride += kStrideWords) {
        const uint8_t* x = lines + 4 * stride;
#pragma GCC unroll 1
        for (int left = kStrideWords; left > 0; left -= kUnrolledWords) {
          ISOBIT_UNROLL
          for (int word = 0; word < kUnrolledWords; ++word, x += 4, at += kWordBytes)
            add_word<kForm, kTokens, kPanels>(weights, at, x, acc[word % kChains]);
        }
        ISOBIT_UNROLL
        for (int i = 0; i < kPanels; ++i) prefetchers[i].advance_to(weights[i] + at);
      }
    }
    ISOBIT_UNROLL
    for (int i = 0; i < kSums; ++i) {
      Words sum = acc[0][i];
      ISOBIT_UNROLL
      for (int chain = 1; chain < kChains; ++chain) sum += acc[chain][i];
      LineSums* to = sums + i / kTiles * kTokenSums<kForm>;
      const int panel = first_panel + i % kTiles / kPanelTiles;
      if constexpr (kWide) {
        to[0][panel][i % kPanelTiles] += sum;
        to[1][panel][i % kPanelTiles] += Words(Ints(sum) >> kCoarseShift);
      } else {
        to[0][panel][i % kPanelTiles] = sum;
      }
    }
  }
}

template <LongForm kItsForm>
struct VectorAdder {
  static constexpr LongForm kForm = kItsForm;
  // Each plane is multiplied as a token of bytes is.
  static constexpr int kPlanes = kForm == LongForm::planes ? 2 : 1;
  static constexpr LongForm kPlaneForm = kPlanes == 2 ? LongForm::signed_bytes : kForm;
  static constexpr int kTokens = kMostTokens<kPlaneForm> / kPlanes;

  static BandLimits band(int /*tokens*/) { return kVectorBand; }

  static void sum(const LongBlock& block, Lookahead& lookahead, ResultWriter<kForm> earlier,
                  LineSums* sums) {
    earlier.finish();
    if (kPlanes == 2 && block.splitter != nullptr) block.splitter->split(block.steps);
    with_constant<kTokens>(block.tokens, [&](auto tokens) {
      constexpr int kCount = tokens.value * kPlanes;
      // A few tokens wait for memory, which is fastest when it is read in order.
      constexpr int kPanels = 3 * tokens.value <= kTokens ? 1 : kBlockPanels;
      for (int panel = 0; panel < block.panels; panel += kPanels)
        sum_panels<kPlaneForm, kCount, kPanels>(block, panel, lookahead, sums);
    });
  }
};

template <LongForm kForm>
constexpr LongMethod kMethod = {LongMatMul<VectorAdder<kForm>>::place,
                                LongMatMul<VectorAdder<kForm>>::multiply, kVectorBand};

LongMethod method_for(TensorType type, int tokens) {
  constexpr LongForm kBytes = kByteDot == ByteDot::unsigned_pairs   ? LongForm::magnitudes
                              : kByteDot == ByteDot::unsigned_quads ? LongForm::raised_bytes
                                                                    : LongForm::signed_bytes;
  if (type == TensorType::r8) return kMethod<kBytes>;
  // Arm's cores multiply bytes up to eight times as fast as 16-bit codes.
  constexpr LongForm kForMany =
      kBytes == LongForm::signed_bytes ? LongForm::planes : LongForm::pairs;
  constexpr int kMany = 4;
  if (tokens >= kMany) return kMethod<kForMany>;
  return kMethod<LongForm::pairs>;
}

float quantize(TensorType type, const float* x, int columns, float* scratch, uint8_t* codes) {
  return LongRowQuantizer<FloatLanes>::quantize(type, x, columns, scratch, codes);
}

void decode_f16(const uint8_t* row, int columns, float* out) {
  int at = 0;
  for (; at + kLanes <= columns; at += kLanes) store(out + at, load_f16(row + 2 * at));
  for (; at < columns; ++at) out[at] = f16_to_f32(load_u16(row + 2 * at));
}

}  // namespace

LongKernels long_kernels() { return {quantize, method_for, decode_f16}; }

}  // namespace isobit::cpu::ISOBIT_ISA
