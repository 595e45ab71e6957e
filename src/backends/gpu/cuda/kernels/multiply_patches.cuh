#pragma once

// A block's 64 rows of 16-bit codes, in registers, times patches in shared memory.

#include "backends/gpu/cuda/kernels/attention.cuh"
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "backends/gpu/cuda/kernels/warp_groups.cuh"
#endif

namespace isobit::gpu {

struct StagedPatch {
  uint4 low[kPatchBytes / 16];
  uint4 high[kPatchBytes / 16];
};

// Returns once every thread's copies and stores to shared memory can be multiplied.
ISOBIT_DEVICE void await_patches() {
  await_own_copies<0>();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define ISOBIT_STRIP(i) "+r"(d[i].x), "+r"(d[i].y), "+r"(d[i].z), "+r"(d[i].w)
#define ISOBIT_OPERANDS "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "r"(static_cast<int>(adds))
#define ISOBIT_WGMMA(types)                                                                    \
  if constexpr (kStrips == 4) {                                                                \
    asm volatile(                                                                              \
        "{.reg .pred p; setp.ne.b32 p, %21, 0;"                                                \
        "wgmma.mma_async.sync.aligned.m64n32k32.s32." types                                    \
        " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15},"                            \
        " {%16,%17,%18,%19}, %20, p;}"                                                         \
        : ISOBIT_STRIP(0), ISOBIT_STRIP(1), ISOBIT_STRIP(2), ISOBIT_STRIP(3)                   \
        : ISOBIT_OPERANDS);                                                                    \
  } else {                                                                                     \
    asm volatile(                                                                              \
        "{.reg .pred p; setp.ne.b32 p, %37, 0;"                                                \
        "wgmma.mma_async.sync.aligned.m64n64k32.s32." types                                    \
        " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                             \
        "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31},"                    \
        " {%32,%33,%34,%35}, %36, p;}"                                                         \
        : ISOBIT_STRIP(0), ISOBIT_STRIP(1), ISOBIT_STRIP(2), ISOBIT_STRIP(3), ISOBIT_STRIP(4), \
          ISOBIT_STRIP(5), ISOBIT_STRIP(6), ISOBIT_STRIP(7)                                    \
        : ISOBIT_OPERANDS);                                                                    \
  }

// Starts d = a * b, or d += a * b, for 4 or 8 strips of 8 columns.
template <int kStrips, bool kSignedA, bool kSignedB>
ISOBIT_DEVICE void start_product(uint4* d, const uint4& a, uint64_t b, bool adds) {
  if constexpr (kSignedA && kSignedB) {
    ISOBIT_WGMMA("s8.s8")
  }
  if constexpr (kSignedA && !kSignedB) {
    ISOBIT_WGMMA("s8.u8")
  }
  if constexpr (!kSignedA && kSignedB) {
    ISOBIT_WGMMA("u8.s8")
  }
  if constexpr (!kSignedA && !kSignedB) {
    ISOBIT_WGMMA("u8.u8")
  }
}

// Keeps the compiler from moving a use of the sums past the tensor cores' own.
template <int kStrips>
ISOBIT_DEVICE void pin(uint4 (&d)[kStrips]) {
#pragma unroll
  for (int i = 0; i < kStrips; ++i) asm volatile("" : ISOBIT_STRIP(i) : : "memory");
}

#undef ISOBIT_WGMMA
#undef ISOBIT_OPERANDS
#undef ISOBIT_STRIP

// Hopper's warp-group products for strips kFirst onwards. They go from the high bytes to the low in
// one set of sums, which are multiplied by 256 in between.
template <int kFirst, int kStrips, int kChunks>
class StripProducts {
 public:
  // Those that count 256^kWeight times.
  template <int kWeight>
  ISOBIT_DEVICE void start(const SplitRows (&rows)[kChunks], unsigned patches) {
    // Shifts and multiplications have a pipe each, so half the factors are hidden from the
    // compiler.
    const unsigned hidden_256 = 255 + gridDim.z;
#pragma unroll
    for (int i = 0; i < kStrips && kWeight < 2; ++i)
      sums_[i] = {sums_[i].x * 256, sums_[i].y * hidden_256, sums_[i].z * 256,
                  sums_[i].w * hidden_256};
    pin(sums_);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    add<kWeight != 0, kWeight == 2>(rows, patches, kWeight < 2);
    if (kWeight == 1) add<false, true>(rows, patches, true);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  // kLater other products have been started since.
  template <int kLater>
  ISOBIT_DEVICE void await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLater) : "memory");
    pin(sums_);
  }

  template <class Take>
  ISOBIT_DEVICE void give(const Take& take) const {
#pragma unroll
    for (int i = 0; i < kStrips; ++i) take(kFirst + i, sums_[i]);
  }

 private:
  template <bool kHighRows, bool kHighColumns>
  ISOBIT_DEVICE void add(const SplitRows (&rows)[kChunks], unsigned patches, bool adds) {
    // In units of 16 bytes: where it starts, how far to the next 16 codes, and to the next 8
    // columns.
    constexpr unsigned kPatch = sizeof(StagedPatch) / 16;
    constexpr unsigned kHigh = kPatchBytes / 16;
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      const unsigned start = (kFirst * kChunks + i) * kPatch + (kHighColumns ? kHigh : 0);
      const uint64_t descriptor = (patches + start + (kHigh / 2 << 16)) | uint64_t{kChunks * kPatch}
                                                                              << 32;
      start_product<kStrips, kHighRows, kHighColumns>(sums_, kHighRows ? rows[i].high : rows[i].low,
                                                      descriptor, adds || i > 0);
    }
  }

  uint4 sums_[kStrips];
};

// Calls take(strip, sums) for every strip. The strips are taken in two parts, so that the tensor
// cores work on one while the other's sums are multiplied or taken.
template <int kStrips, int kChunks, class Take>
ISOBIT_DEVICE void multiply_patches(const SplitRows (&rows)[kChunks],
                                    const StagedPatch (&patches)[kStrips][kChunks],
                                    const Take& take) {
  constexpr int kLeft = kStrips > 8 ? 8 : 4;
  const unsigned start = uniform(shared_address(patches) % (1 << 18) / 16);
  StripProducts<0, kLeft, kChunks> left;
  StripProducts<kLeft, kStrips - kLeft, kChunks> right;
  left.template start<2>(rows, start);
  right.template start<2>(rows, start);
  left.template await<1>();
  left.template start<1>(rows, start);
  right.template await<1>();
  right.template start<1>(rows, start);
  left.template await<1>();
  left.template start<0>(rows, start);
  right.template await<1>();
  right.template start<0>(rows, start);
  left.template await<1>();
  left.give(take);
  right.template await<0>();
  right.give(take);
}

#elif ISOBIT_PORTABLE_KERNELS

// Calls take(strip, sums) for every strip. Sixteen codes at a time, a lane gathers its two rows.
template <int kStrips, int kChunks, class Take>
ISOBIT_DEVICE void multiply_patches(const SplitRows (&rows)[kChunks],
                                    const StagedPatch (&patches)[kStrips][kChunks],
                                    const Take& take) {
  unsigned sums[kStrips][4] = {};
#pragma unroll 1
  for (int half = 0; half < 2 * kChunks; ++half) {
    // The high and low bytes of each row. Registers cannot be indexed, so this picks among them.
    uint4 own{};
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
      const auto word = [&](const uint4& words, int row) { return part(words, i % 2 * 2 + row); };
      const SplitRows& chunk = rows[i / 2];
      if (i == half)
        own = {word(chunk.high, 0), word(chunk.low, 0), word(chunk.high, 1), word(chunk.low, 1)};
    }
    const uint4 a[4] = {from_part(own, 0), from_part(own, 1), from_part(own, 2), from_part(own, 3)};
#pragma unroll
    for (int i = 0; i < 2 * kStrips; ++i) {
      const StagedPatch& patch = patches[i / 2][half / 2];
      const int column = half % 2 * 8 + lane_index() % 4 * 2 + i % 2;
      const uint4 high = patch.high[column];
      const uint4 low = patch.low[column];
      SplitSum upper;
      SplitSum lower;
#pragma unroll
      for (int t = 0; t < 4; ++t) {
        upper.add(a[t].x, a[t].y, part(high, t), part(low, t));
        lower.add(a[t].z, a[t].w, part(high, t), part(low, t));
      }
      sums[i / 2][i % 2] += upper.total();
      sums[i / 2][2 + i % 2] += lower.total();
    }
  }
#pragma unroll
  for (int i = 0; i < kStrips; ++i) take(i, uint4{sums[i][0], sums[i][1], sums[i][2], sums[i][3]});
}

#else

// Calls take(strip, sums) for every strip.
template <int kStrips, int kChunks, class Take>
ISOBIT_DEVICE void multiply_patches(const SplitRows (&rows)[kChunks],
                                    const StagedPatch (&patches)[kStrips][kChunks],
                                    const Take& take) {
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
    take(strip, dot_codes(rows, [&](int i) {
           const auto* words = reinterpret_cast<const uint4*>(&patches[strip][i]) + lane_index();
           uint4 b;
           asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                        : "=r"(b.z), "=r"(b.w), "=r"(b.x), "=r"(b.y)
                        : "r"(static_cast<unsigned>(__cvta_generic_to_shared(words))));
           return b;
         }));
  }
}

#endif

}  // namespace isobit::gpu
