// Row hashes and the sampler. A first kernel finds the best token in each part of a row, so that
// the second can pass over most parts without reading them.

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

struct LogitRow {
  ISOBIT_DEVICE LogitRow(const DrawArgs& args, int row)
      : logits(args.logits + static_cast<size_t>(row) * args.vocabulary),
        vocabulary(args.vocabulary),
        part_count(divide_up(vocabulary, kPartLogits)),
        parts(static_cast<ulonglong2*>(args.parts) + static_cast<size_t>(row) * part_count),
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

  // Shares out the keys from `floor` up among the block's threads.
  template <class Visit>
  ISOBIT_DEVICE void for_each_key(Key floor, const Visit& visit) const {
    for (int first = warp_index(); first < part_count; first += kKeyWarps * kWarp) {
      const int own = first + lane_index() * kKeyWarps;
      for (unsigned left = __ballot_sync(kAllLanes, own < part_count && parts[own].x >= floor);
           left != 0; left &= left - 1) {
        const int start = (first + (__ffs(left) - 1) * kKeyWarps) * kPartLogits + lane_index();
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
}

// One thread's share of the last steps of a draw: min-p, and the largest of the noisy logits.
struct Contest {
  ISOBIT_DEVICE Contest(const DrawSettings& how, Key top)
      : settings(how),
        top_logit(ranked_logit(top)),
        least_mass(share_of_mass(mass(top), how.min_p)),
        winner(rank_key(ranked_id(top), gumbel_noise(how.noise_key, ranked_id(top)))) {}

  ISOBIT_DEVICE Key mass(Key key) const { return probability_mass(ranked_logit(key), top_logit); }

  // What top-p keeps of a total, which is never nothing.
  ISOBIT_DEVICE Key kept_mass(Key own_total) const {
    return max(Key{share_of_mass(across_block(own_total, Plus{}), settings.top_p)}, Key{1});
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

// The key whose id is drawn. `own` is the best of this thread's parts.
ISOBIT_DEVICE Key sample(const LogitRow& row, const DrawSettings& settings, Key own, Key top) {
  Contest contest(settings, top);
  const auto all_keys = [&](Key floor, const auto& visit) { row.for_each_key(floor, visit); };
  const auto mass = [&](Key key) { return contest.mass(key); };
  const auto own_mass = [&](Key floor) {
    Key sum = 0;
    row.for_each_key(floor, [&](Key key) { sum += mass(key); });
    return sum;
  };
  const bool keeps_few = settings.top_k > 0 && settings.top_k <= kMostRanked;
  const bool has_top_p = settings.top_p < 1;
  Key floor = kBanned + 1;
  if (settings.top_k > kMostRanked) {
    // The k-th best of the threads' bests is a cheap first floor.
    floor = raise_floor(OwnKey{own}, floor, top, settings.top_k, CountsOne{});
    floor = raise_floor(all_keys, floor, top, settings.top_k, CountsOne{});
  }
  Key total = 0;
  if (has_top_p && !keeps_few) {
    floor = max(floor, contest.floor_for(1));
    total = own_mass(floor);
  }
  floor = max(floor, contest.floor_for(contest.least_mass));

  // Top-p seldom keeps more than can be ranked.
  if (keeps_few || has_top_p) {
    const RankedKey best = rank_best(all_keys, own, top, keeps_few ? settings.top_k : kMostRanked);
    if (keeps_few && best.key != kBanned) total = mass(best.key);
    const Key kept_mass = has_top_p ? contest.kept_mass(total) : ~Key{0};
    const bool is_kept = best.key >= floor && best.mass_above < kept_mass;
    if (is_kept) contest.enter(best.key);
    if (keeps_few || __syncthreads_and(!is_kept || best.rank + 1 < kMostRanked))
      return across_block(contest.winner, Larger{});
    // If min-p has cut more than top-p would, bisection would take all its passes to find nothing.
    if (across_block(own_mass(floor), Plus{}) >= kept_mass)
      floor = raise_floor(all_keys, floor, top, kept_mass, mass);
  }
  row.for_each_key(floor, [&](Key key) { contest.enter(key); });
  return across_block(contest.winner, Larger{});
}

__global__ void __launch_bounds__(kKeyThreads) draw_kernel(const __grid_constant__ DrawArgs args) {
  if (blockIdx.x >= args.rows.header->count) return;
  const LogitRow row(args, blockIdx.x);
  const DrawSettings settings = args.draws[blockIdx.x].settings;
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
  const Key winner = drawable && settings.top_k != 1 ? sample(row, settings, own, top) : top;
  if (threadIdx.x == 0) {
    args.outcomes[blockIdx.x] = {hash, drawable ? static_cast<int>(ranked_id(winner)) : -1};
  }
}

}  // namespace

void enqueue(const Queue& queue, const call::Draw& call) {
  const DrawArgs& args = call;
  const dim3 grid(divide_up(args.vocabulary, kPartLogits * kScanThreads / kScanLanes),
                  args.rows.count);
  launch(queue, scan_kernel, grid, kScanThreads, {}, args);
  launch(queue, draw_kernel, args.rows.count, kKeyThreads, {}, args);
}

}  // namespace isobit::gpu
