// Row hashes and the sampler. A first kernel finds the best token in each part of a row, so that
// the second can pass over most parts without reading them. Without top-k it cannot, and then
// several of its blocks share the row.

#include <algorithm>

#include "backends/gpu/cuda/kernels/best_keys.cuh"

namespace isobit::gpu {
namespace {

constexpr int kPartLogits = DrawArgs::kPartLogits;
constexpr int kPerLane = kPartLogits / kWarp;
// So few lanes scan a part that combining them is a small share of the work.
constexpr int kScanLanes = 8;
constexpr int kScanThreads = 128;
// Above the key of every token that may be drawn.
constexpr Key kNotFinite = ~Key{0};
// A row's first spare part counts the blocks that have put their Tally in the others.
constexpr int kMostShares = DrawArgs::kSpareParts - 1;

struct LogitRow {
  ISOBIT_DEVICE LogitRow(const DrawArgs& args, int row)
      : logits(args.logits + static_cast<size_t>(row) * args.vocabulary),
        vocabulary(args.vocabulary),
        part_count(divide_up(vocabulary, kPartLogits)),
        parts(static_cast<ulonglong2*>(args.parts) +
              static_cast<size_t>(row) * (part_count + DrawArgs::kSpareParts)),
        adjustments(
            reinterpret_cast<const Adjustment*>(args.rows.words + args.draws[row].adjustments_at)),
        adjustment_count(args.draws[row].adjustments) {}

  // The first for this token or a later one, or else the end.
  ISOBIT_DEVICE int adjustment_from(int id) const {
    int low = 0;
    for (int high = adjustment_count; low < high;) {
      const int middle = (low + high) / 2;
      if (adjustments[middle].token < id) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  ISOBIT_DEVICE bool adjusts_before(int index, int end) const {
    return index < adjustment_count && adjustments[index].token < end;
  }

  // `next` is an adjustment_from some earlier token, and moves on to this one's.
  ISOBIT_DEVICE Key key_of(int id, float logit, int& next) const {
    if (id >= vocabulary) return kBanned;
    if (!is_finite(logit)) return kNotFinite;
    if (adjusts_before(next, id)) next = adjustment_from(id);
    if (adjusts_before(next, id + 1)) logit = adjusted_logit(logit, adjustments[next]);
    return logit > -infinity() ? rank_key(id, logit) : kBanned;
  }

  ISOBIT_DEVICE float logit_or_zero(int id) const { return id < vocabulary ? logits[id] : 0.0f; }

  // Shares out the keys from `floor` up among the threads of `shares` blocks.
  template <class Visit>
  ISOBIT_DEVICE void for_each_key(Key floor, const Visit& visit, int share = 0,
                                  int shares = 1) const {
    const int warps = shares * kKeyWarps;
    for (int first = warp_index() * shares + share; first < part_count; first += warps * kWarp) {
      const int own = first + lane_index() * warps;
      for (unsigned left = __ballot_sync(kAllLanes, own < part_count && parts[own].x >= floor);
           left != 0; left &= left - 1) {
        const int start = (first + (__ffs(left) - 1) * warps) * kPartLogits + lane_index();
        float loaded[kPerLane];
#pragma unroll
        for (int i = 0; i < kPerLane; ++i) loaded[i] = logit_or_zero(start + i * kWarp);
        int next = 0;
#pragma unroll
        for (int i = 0; i < kPerLane; ++i) {
          if (const Key key = key_of(start + i * kWarp, loaded[i], next); key >= floor) visit(key);
        }
      }
    }
  }

  const float* logits;
  int vocabulary;
  int part_count;
  ulonglong2* parts;
  const Adjustment* adjustments;
  int adjustment_count;
};

__global__ void __launch_bounds__(kScanThreads) scan_kernel(const __grid_constant__ DrawArgs args) {
  constexpr int kCount = kPartLogits / kScanLanes;
  let_next_kernel_start();
  if (blockIdx.y >= args.rows.header->count) return;
  const LogitRow row(args, blockIdx.y);
  const int index = (blockIdx.x * kScanThreads + threadIdx.x) / kScanLanes;
  const int first = index * kPartLogits + threadIdx.x % kScanLanes;
  const int end = (index + 1) * kPartLogits;
  int next = row.adjustment_from(first);
  const bool is_plain = end <= row.vocabulary && !row.adjusts_before(next, end);
  wait_for_inputs();
  float logits[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) logits[i] = row.logit_or_zero(first + i * kScanLanes);
  Key best = kBanned;
  Key hash = 0;
  if (is_plain) {
    float highest = logits[0];
    int at = 0;
    float zero_if_finite = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      hash += logit_hash(first + i * kScanLanes, logits[i]);
      zero_if_finite = fused(logits[i], 0.0f, zero_if_finite);
      at = logits[i] > highest ? i : at;
      highest = at_least(logits[i], highest);
    }
    best = zero_if_finite == 0 ? rank_key(first + at * kScanLanes, highest) : kNotFinite;
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int id = first + i * kScanLanes;
      best = max(best, row.key_of(id, logits[i], next));
      if (id < row.vocabulary) hash += logit_hash(id, logits[i]);
    }
  }
  best = across_lanes<1, kScanLanes / 2>(best, Larger{});
  hash = across_lanes<1, kScanLanes / 2>(hash, Plus{});
  if (threadIdx.x % kScanLanes == 0 && index < row.part_count) row.parts[index] = {best, hash};
  if (blockIdx.x + threadIdx.x == 0) row.parts[row.part_count] = {};
}

// One thread's share of the last steps of a draw: min-p, and the largest of the noisy logits.
struct Contest {
  ISOBIT_DEVICE Contest(const DrawSettings& how, Key top)
      : settings(how),
        top_logit(ranked_logit(top)),
        least_mass(share_of_mass(mass(top), how.min_p)),
        winner(rank_key(ranked_id(top), gumbel_noise(how.noise_key, ranked_id(top)))) {}

  ISOBIT_DEVICE Key mass(Key key) const { return probability_mass(ranked_logit(key), top_logit); }

  ISOBIT_DEVICE bool has_top_p() const { return settings.top_p < 1; }

  // What top-p keeps of a total, which is never nothing.
  ISOBIT_DEVICE Key kept_mass(Key total) const {
    return max(Key{share_of_mass(total, settings.top_p)}, Key{1});
  }

  // No key below this has so much mass. The margin covers every rounding.
  ISOBIT_DEVICE Key floor_for(Key least) const {
    if (least == 0) return kBanned + 1;
    return rank_key(~0u, top_logit + (natural_log(static_cast<float>(least) * 0x1p-32f) - 1));
  }

  ISOBIT_DEVICE void enter(Key key) {
    const float score = tempered(ranked_logit(key), top_logit, settings.temperature);
    if (score + kLargestNoise < ranked_logit(winner) || mass(key) < least_mass) return;
    const uint32_t id = ranked_id(key);
    winner = max(winner, Key{rank_key(id, score + gumbel_noise(settings.noise_key, id))});
  }

  DrawSettings settings;
  float top_logit;
  Key least_mass;
  Key winner;
};

// With a top-k of at most kMostRanked. `own` is the best of this thread's parts.
ISOBIT_DEVICE Key sample_few(const LogitRow& row, Contest contest, Key own, Key top) {
  const auto all_keys = [&](Key floor, const auto& visit) { row.for_each_key(floor, visit); };
  const RankedKey best = rank_best(all_keys, own, top, contest.settings.top_k);
  const Key mass = best.key != kBanned ? contest.mass(best.key) : 0;
  const Key kept_mass =
      contest.has_top_p() ? contest.kept_mass(across_block(mass, Plus{})) : ~Key{0};
  if (best.key != kBanned && best.mass_above < kept_mass) contest.enter(best.key);
  return across_block(contest.winner, Larger{});
}

// Of some keys, as if there were no top-p. The mass is summed only if there is.
struct Tally {
  ISOBIT_DEVICE Tally across_threads() const {
    return {across_block(winner, Larger{}), across_block(mass, Plus{})};
  }

  Key winner;
  Key mass;
};

// Returns true, with the row's tally, in the last block to bring its share.
ISOBIT_DEVICE bool join_shares(const LogitRow& row, Tally& tally) {
  ulonglong2* spare = row.parts + row.part_count;
  bool is_last = true;
  if (threadIdx.x == 0) {
    spare[1 + blockIdx.y] = {tally.winner, tally.mass};
    __threadfence();
    is_last = atomicAdd(reinterpret_cast<int*>(spare), 1) + 1 == gridDim.y;
  }
  if (!__syncthreads_and(is_last)) return false;
  __threadfence();
  const ulonglong2 own = threadIdx.x < gridDim.y ? __ldcg(spare + 1 + threadIdx.x) : ulonglong2{};
  tally = Tally{own.x, own.y}.across_threads();
  return true;
}

// Finding where top-p cuts would take many passes. But a winner that it keeps would have won among
// the kept too, and that holds about as often as p. Otherwise only better keys can be kept.
// Returns kBanned in all but one of the row's blocks.
ISOBIT_DEVICE Key sample_many(const LogitRow& row, const Contest& start, Key own, Key top) {
  const int top_k = start.settings.top_k;
  Key floor = start.floor_for(start.has_top_p() ? 1 : start.least_mass);
  if (top_k > 0) {
    const auto all_keys = [&](Key from, const auto& visit) { row.for_each_key(from, visit); };
    // The k-th best of the threads' bests is a cheap first floor.
    const Key first = raise_floor(OwnKey{own}, kBanned + 1, top, top_k, CountsOne{});
    floor = max(floor, raise_floor(all_keys, first, top, top_k, CountsOne{}));
  }
  Key kept_mass = 0;  // until the first pass has the total
  for (int shares = top_k > 0 ? 1 : gridDim.y;; shares = 1) {
    Contest contest = start;
    Key mass = 0;
    row.for_each_key(
        floor,
        [&](Key key) {
          if (start.has_top_p()) mass += start.mass(key);
          contest.enter(key);
        },
        shares > 1 ? blockIdx.y : 0, shares);
    Tally tally = Tally{contest.winner, mass}.across_threads();
    if (shares > 1 && !join_shares(row, tally)) return kBanned;
    if (!start.has_top_p()) return tally.winner;
    if (kept_mass == 0) kept_mass = start.kept_mass(tally.mass);

    const int id = ranked_id(tally.winner);
    int next = 0;
    floor = row.key_of(id, row.logits[id], next) + 1;
    mass = 0;
    row.for_each_key(floor, [&](Key key) { mass += start.mass(key); });
    if (across_block(mass, Plus{}) < kept_mass) return tally.winner;
  }
}

__global__ void __launch_bounds__(kKeyThreads) draw_kernel(const __grid_constant__ DrawArgs args) {
  if (blockIdx.x >= args.rows.header->count) return;
  const LogitRow row(args, blockIdx.x);
  const DrawSettings settings = args.draws[blockIdx.x].settings;
  if (blockIdx.y > 0 && settings.top_k > 0) return;
  wait_for_inputs();
  Key own = kBanned;
  Key hash = 0;
  // Likely tokens have low ids, and so lie in neighbouring parts.
  for (int index = spread_index(); index < row.part_count; index += kKeyThreads) {
    const ulonglong2 part = row.parts[index];
    own = max(own, part.x);
    hash += part.y;
  }
  const Key top = across_block(own, Larger{});
  hash = across_block(hash, Plus{});
  const bool drawable = top != kBanned && top != kNotFinite && is_finite(ranked_logit(top));
  Key winner = top;
  if (drawable && settings.top_k != 1) {
    const Contest contest(settings, top);
    const bool keeps_few = settings.top_k > 0 && settings.top_k <= kMostRanked;
    winner = keeps_few ? sample_few(row, contest, own, top) : sample_many(row, contest, own, top);
  }
  if (threadIdx.x == 0 && (drawable ? winner != kBanned : blockIdx.y == 0)) {
    args.outcomes[blockIdx.x] = {hash, drawable ? static_cast<int>(ranked_id(winner)) : -1};
  }
}

}  // namespace

void enqueue(const Queue& queue, const call::Draw& call) {
  const DrawArgs& args = call;
  const dim3 grid(divide_up(args.vocabulary, kPartLogits * kScanThreads / kScanLanes),
                  args.rows.count);
  launch(queue, scan_kernel, grid, kScanThreads, {}, args);
  const int shares = std::clamp(queue.multiprocessors / args.rows.count, 1, kMostShares);
  launch(queue, draw_kernel, dim3(args.rows.count, shares), kKeyThreads, {}, args);
}

}  // namespace isobit::gpu
