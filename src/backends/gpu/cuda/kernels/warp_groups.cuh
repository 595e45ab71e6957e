#pragma once

// What only sm_90a has: bulk copies that end on a barrier, and products of 64 lines by a group of
// four warps, with both sides in shared memory.

#include "backends/gpu/cuda/kernels/clusters.cuh"

namespace isobit::gpu {

inline constexpr int kGroupWarps = 4;
inline constexpr int kGroupLines = kGroupWarps * kTileRows;

// The widths that a product can have.
ISOBIT_INLINE constexpr int product_width(int columns) {
  return columns <= 8 ? 8 : round_up(columns, 16);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

ISOBIT_DEVICE unsigned shared_address(const void* item) { return __cvta_generic_to_shared(item); }

// A value that a warp's lanes agree on. The compiler then keeps it in a uniform register.
ISOBIT_DEVICE unsigned uniform(unsigned value) { return __shfl_sync(kAllLanes, value, 0); }

// True in one lane of a warp.
ISOBIT_DEVICE bool is_elected() {
  int elected = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

// A phase ends when its arrivals have come, and the bytes that they announced.
struct PhaseBarrier {
  // Other threads may use it after a barrier of the block or cluster.
  ISOBIT_DEVICE void start(int arrivals) const {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(
            address),
        "r"(arrivals)
        : "memory");
  }

  ISOBIT_DEVICE void arrive_in_block(int rank) const {
    asm volatile(
        "{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [there];}" ::"r"(address),
        "r"(rank)
        : "memory");
  }

  ISOBIT_DEVICE void announce(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Returns at once for the phase before the first, whose parity is 1.
  ISOBIT_DEVICE void await(int parity) const {
    int ended = 0;
    while (ended == 0) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, "
          "p;}"
          : "=r"(ended)
          : "r"(address), "r"(parity)
          : "memory");
    }
  }

  unsigned address;  // of 8 bytes of shared memory
};

// To the same place in another block of the cluster, whose barrier counts the bytes.
ISOBIT_DEVICE void store_in_block(int rank, const float* to, float value, PhaseBarrier landed) {
  asm volatile(
      "{.reg .b32 to, landed; mapa.shared::cluster.u32 to, %1, %0;"
      "mapa.shared::cluster.u32 landed, %3, %0;"
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [to], %2, [landed];}" ::"r"(rank),
      "r"(shared_address(to)), "f"(value), "r"(landed.address)
      : "memory");
}

ISOBIT_DEVICE uint64_t cache_policy(bool read_once) {
  uint64_t policy = 0;
  if (read_once) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  return policy;
}

ISOBIT_DEVICE void start_bulk_copy(unsigned to, const void* from, int bytes, PhaseBarrier landed,
                                   uint64_t policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(landed.address), "l"(policy)
      : "memory");
}

ISOBIT_DEVICE void start_bulk_prefetch(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

// To the same place and barrier in each block of the cluster.
ISOBIT_DEVICE void start_cluster_copy(unsigned to, const void* from, int bytes, PhaseBarrier landed,
                                      int blocks) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(landed.address), "h"(static_cast<uint16_t>((1 << blocks) - 1))
      : "memory");
}

ISOBIT_DEVICE void sync_warp_group(int group) {
  asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"(kGroupWarps * kWarp) : "memory");
}

ISOBIT_DEVICE void sync_two_warp_groups() {
  asm volatile("bar.sync 3, %0;" ::"n"(2 * kGroupWarps * kWarp) : "memory");
}

// Unlike an assignment, the compiler cannot merge several into one from an array in local memory.
ISOBIT_DEVICE void store_shared(int4& to, int4 x) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(&to)), "r"(x.x),
               "r"(x.y), "r"(x.z), "r"(x.w)
               : "memory");
}

// A product names its sides by their first vector in shared memory, which starts a pattern of
// byte_in_step's.
ISOBIT_DEVICE unsigned vector_number(unsigned address) {
  return (address & 0x3ffff) / kVectorBytes;
}

ISOBIT_DEVICE uint64_t describe_lines(unsigned vector) {
  constexpr uint64_t kPatternVectors = kSwizzleLines * kLineVectors;
  constexpr uint64_t kSwizzled = uint64_t{1} << 62;
  return vector | kPatternVectors << 32 | kSwizzled;
}

// Every width names all the registers, and uses the first.
using GroupSums = int4[kWidestLongTile / kTileColumns];

#define ISOBIT_SUMS_8 "%3,%4,%5,%6"
#define ISOBIT_SUMS_16 ISOBIT_SUMS_8 ",%7,%8,%9,%10"
#define ISOBIT_SUMS_32 ISOBIT_SUMS_16 ",%11,%12,%13,%14,%15,%16,%17,%18"
#define ISOBIT_SUMS_48 ISOBIT_SUMS_32 ",%19,%20,%21,%22,%23,%24,%25,%26"
#define ISOBIT_SUMS_64 ISOBIT_SUMS_48 ",%27,%28,%29,%30,%31,%32,%33,%34"
#define ISOBIT_SUMS_80 ISOBIT_SUMS_64 ",%35,%36,%37,%38,%39,%40,%41,%42"
#define ISOBIT_SUMS_96 ISOBIT_SUMS_80 ",%43,%44,%45,%46,%47,%48,%49,%50"
#define ISOBIT_SUMS_112 ISOBIT_SUMS_96 ",%51,%52,%53,%54,%55,%56,%57,%58"
#define ISOBIT_SUMS_128 ISOBIT_SUMS_112 ",%59,%60,%61,%62,%63,%64,%65,%66"
#define ISOBIT_SUMS_144 ISOBIT_SUMS_128 ",%67,%68,%69,%70,%71,%72,%73,%74"
#define ISOBIT_SUMS_160 ISOBIT_SUMS_144 ",%75,%76,%77,%78,%79,%80,%81,%82"
#define ISOBIT_SUMS_176 ISOBIT_SUMS_160 ",%83,%84,%85,%86,%87,%88,%89,%90"
#define ISOBIT_SUMS_192 ISOBIT_SUMS_176 ",%91,%92,%93,%94,%95,%96,%97,%98"
#define ISOBIT_SUMS_208 ISOBIT_SUMS_192 ",%99,%100,%101,%102,%103,%104,%105,%106"
#define ISOBIT_SUMS_224 ISOBIT_SUMS_208 ",%107,%108,%109,%110,%111,%112,%113,%114"
#define ISOBIT_SUMS_240 ISOBIT_SUMS_224 ",%115,%116,%117,%118,%119,%120,%121,%122"
#define ISOBIT_SUMS_256 ISOBIT_SUMS_240 ",%123,%124,%125,%126,%127,%128,%129,%130"

#define ISOBIT_STRIP(i) "+r"(sums[i].x), "+r"(sums[i].y), "+r"(sums[i].z), "+r"(sums[i].w)
#define ISOBIT_STRIPS_4(i) \
  ISOBIT_STRIP(i), ISOBIT_STRIP(i + 1), ISOBIT_STRIP(i + 2), ISOBIT_STRIP(i + 3)
#define ISOBIT_STRIPS_16(i) \
  ISOBIT_STRIPS_4(i), ISOBIT_STRIPS_4(i + 4), ISOBIT_STRIPS_4(i + 8), ISOBIT_STRIPS_4(i + 12)
#define ISOBIT_PRODUCT(width)                                                                 \
  if constexpr (kWidth == width) {                                                            \
    asm volatile(                                                                             \
        "{.reg .pred p; setp.ne.b32 p, %2, 0;"                                                \
        "wgmma.mma_async.sync.aligned.m64n" #width "k32.s32.s8.s8 {" ISOBIT_SUMS_##width      \
        "}, %0, %1, p;}"                                                                      \
        : "+l"(lines), "+l"(columns), "+r"(adds), ISOBIT_STRIPS_16(0), ISOBIT_STRIPS_16(16)); \
  }

// Starts sums = lines * columns over 32 codes, or sums += that.
template <int kWidth>
ISOBIT_DEVICE void start_group_product(GroupSums& sums, uint64_t lines, uint64_t columns,
                                       int adds) {
  ISOBIT_PRODUCT(8);
  ISOBIT_PRODUCT(16);
  ISOBIT_PRODUCT(32);
  ISOBIT_PRODUCT(48);
  ISOBIT_PRODUCT(64);
  ISOBIT_PRODUCT(80);
  ISOBIT_PRODUCT(96);
  ISOBIT_PRODUCT(112);
  ISOBIT_PRODUCT(128);
  ISOBIT_PRODUCT(144);
  ISOBIT_PRODUCT(160);
  ISOBIT_PRODUCT(176);
  ISOBIT_PRODUCT(192);
  ISOBIT_PRODUCT(208);
  ISOBIT_PRODUCT(224);
  ISOBIT_PRODUCT(240);
  ISOBIT_PRODUCT(256);
}

// The same over a whole step.
template <int kWidth>
ISOBIT_DEVICE void start_step_product(GroupSums& sums, unsigned lines, unsigned columns,
                                      bool adds) {
  constexpr int kCodes = 32;
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int at = 0; at < kLongBlock; at += kCodes) {
    start_group_product<kWidth>(sums, describe_lines(lines + at / kVectorBytes),
                                describe_lines(columns + at / kVectorBytes), adds || at > 0);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

ISOBIT_DEVICE void await_earlier_products() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

// Naming the sums keeps the compiler from reading them sooner.
ISOBIT_DEVICE void await_products(GroupSums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;"
               : ISOBIT_STRIPS_16(0), ISOBIT_STRIPS_16(16)
               :
               : "memory");
}

#undef ISOBIT_PRODUCT
#undef ISOBIT_STRIPS_16
#undef ISOBIT_STRIPS_4
#undef ISOBIT_STRIP

#endif

}  // namespace isobit::gpu
