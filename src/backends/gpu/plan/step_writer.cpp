#include "backends/gpu/plan/step_writer.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/gpu/plan/layouts.h"

namespace isobit::gpu {
namespace {

// Runs of up to this many rows attend tile by tile.
constexpr int kShortRun = 8;
// A step with more of these draws on the host.
constexpr size_t kMostAdjustments = 1 << 18;

template <class Item>
constexpr size_t words_of(size_t count) {
  return count * sizeof(Item) / sizeof(int);
}

// The data starts with two headers, the draws and those two sets' rows; then any header and rows of
// the set for logits. Lists of any length follow.
constexpr size_t kDrawsAt = words_of<RowSetHeader>(2);
static_assert(kDrawsAt * sizeof(int) % alignof(DrawInfo) == 0);

constexpr int index_of(RowSet set) { return static_cast<int>(set); }

size_t rows_at(const Bucket& bucket, RowSet set) {
  const size_t wanted = bucket.sets[index_of(RowSet::wanted)].count;
  size_t at = kDrawsAt + words_of<DrawInfo>(wanted);
  if (set != RowSet::all) at += words_of<RowInfo>(bucket.sets[index_of(RowSet::all)].count);
  if (set == RowSet::logits) at += words_of<RowInfo>(wanted) + words_of<RowSetHeader>(1);
  return at;
}

size_t header_at(const Bucket& bucket, RowSet set) {
  if (set == RowSet::logits) return rows_at(bucket, set) - words_of<RowSetHeader>(1);
  return words_of<RowSetHeader>(index_of(set));
}

size_t most_tiles(const Limits& limits) {
  return static_cast<size_t>(std::min(limits.sequences, limits.rows)) *
         divide_up(limits.context, kTileKeys);
}

// Both are coarse, since a spare block costs next to nothing and a capture costs milliseconds.
int rounded_rows(int count, int several, int limit) {
  constexpr int kStep = 64;
  const int power = static_cast<int>(std::bit_ceil<unsigned>(std::max(count, several)));
  return std::min(limit, count <= 1 ? count : count > kStep ? round_up(count, kStep) : power);
}

int rounded_work(int count, int least) {
  int rounded = count == 0 ? 0 : least;
  while (rounded < count) rounded *= 4;
  return rounded;
}

// Taking a row's tiles in turn saves a kernel, unless the other rows would then wait for it.
bool is_shallow(const RowSetHeader& header, std::span<const RowInfo> rows) {
  // So few items all have a block at once.
  constexpr int kFewItems = 32;
  const int tiles = header.items <= kFewItems
                        ? 1
                        : std::clamp(header.items / (2 * kFewItems), 2, kSpanKeys / kTileKeys);
  return header.blocks == 0 && std::ranges::all_of(rows, [&](const RowInfo& row) {
           return row.last_key < tiles * kTileKeys;
         });
}

}  // namespace

Rows Bucket::rows(RowSet set, const int* words) const {
  set = stored_as(set);
  const int index = index_of(set);
  return {words,
          reinterpret_cast<const RowSetHeader*>(words + header_at(*this, set)),
          reinterpret_cast<const RowInfo*>(words + rows_at(*this, set)),
          sets[index].count,
          sets[index].items,
          sets[index].blocks,
          runs};
}

const DrawInfo* Bucket::draw_infos(const int* words) const {
  return draws ? reinterpret_cast<const DrawInfo*>(words + kDrawsAt) : nullptr;
}

StepWriter::StepWriter(const Graph& graph, ActivationWidth width, const Limits& limits, int* words,
                       bool by_depth)
    : limits_(limits),
      tile_tokens_(kTileColumns / columns_per_token(width == ActivationWidth::int16)),
      recurrent_(!graph.states.empty()),
      most_spans_(by_depth ? divide_up(limits.context, kSpanKeys) : 0),
      words_(words) {}

size_t StepWriter::most_items(const Limits& limits) { return size_t{kShortRun} * limits.pages(); }

size_t StepWriter::most_words(const Limits& limits) {
  const size_t wanted = limits.count(RowSet::wanted);
  const size_t rows = limits.rows + wanted + limits.count(RowSet::logits);
  return words_of<RowSetHeader>(3) + words_of<DrawInfo>(wanted) + words_of<RowInfo>(rows) +
         words_of<RowBlock>(rows + limits.sequences) + words_of<TileItem>(3 * most_items(limits)) +
         2 * most_tiles(limits) + words_of<Adjustment>(kMostAdjustments);
}

template <class Item>
int StepWriter::append(std::span<const Item> items) {
  const size_t at = used_;
  if (!items.empty()) std::memcpy(&words_[at], items.data(), items.size_bytes());
  used_ += words_of<Item>(items.size());
  return static_cast<int>(at);
}

void StepWriter::describe_rows(const Batch& batch, const PagedSequences& sequences) {
  auto& [all, wanted, logits] = rows_;
  all.clear();
  wanted.clear();
  runs_.clear();
  int pages_at[2] = {};
  for (const Row& row : batch.rows) {
    const int index = static_cast<int>(all.size());
    if (index == 0 || batch.rows[index - 1].sequence != row.sequence) {
      for (const Pool pool : kPools)
        pages_at[static_cast<int>(pool)] = append(sequences.pages(row.sequence, pool));
      runs_.push_back({index, 0});
    }
    ++runs_.back().count;
    all.push_back({row.token,
                   row.position,
                   row.segment,
                   row.long_rope ? 1u : 0u,
                   row.rope_shift,
                   sequences.last_key(row),
                   row.sequence,
                   static_cast<int>(runs_.size()) - 1,
                   index,
                   {pages_at[0], pages_at[1]},
                   -1});
  }
  for (const int index : batch.wanted) wanted.push_back(all[index]);
  logits.assign(wanted.begin(), wanted.begin() + batch.count(RowSet::logits));
}

RowSetHeader StepWriter::plan_attention(const Batch& batch, RowSet set) {
  std::vector<RowInfo>& rows = rows_[index_of(set)];
  const int count = batch.count(set);
  items_.clear();
  blocks_.clear();
  int spans = 0;
  for (int first = 0, last = 0; first < count; first = last) {
    last = first + batch.run_length(set, first, RowBlock::kMaxRows);
    // A block's kernel takes its last row to see the most keys.
    const auto by_last_key = [](const RowInfo& a, const RowInfo& b) {
      return a.last_key < b.last_key;
    };
    last =
        std::is_sorted_until(rows.begin() + first, rows.begin() + last, by_last_key) - rows.begin();
    const size_t tiles = rows[last - 1].last_key / kTileKeys + 1;
    if (last - first > kShortRun || items_.size() + (last - first) * tiles > most_items(limits_)) {
      blocks_.push_back({first, last - first});
      spans = std::max(spans, rows[last - 1].last_key / kSpanKeys + 1);
      continue;
    }
    for (int row = first; row < last; ++row) {
      rows[row].first_item = static_cast<int>(items_.size());
      for (int tile = 0; tile <= rows[row].last_key / kTileKeys; ++tile)
        items_.push_back({row, tile});
    }
  }
  return {count,
          static_cast<int>(items_.size()),
          append<TileItem>(items_),
          static_cast<int>(blocks_.size()),
          append<RowBlock>(blocks_),
          spans};
}

Bucket StepWriter::write(const Batch& batch, const PagedSequences& sequences) {
  constexpr RowSet kSets[] = {RowSet::all, RowSet::wanted, RowSet::logits};
  Bucket bucket = {.has_taps_only = batch.taps_only > 0};
  const std::span stored_sets(kSets, bucket.has_taps_only ? 3 : 2);
  for (const RowSet set : stored_sets) {
    // Wanted rows that all give logits must fit the room of both sets.
    const int limit = limits_.count(set == stored_sets.back() ? RowSet::logits : set);
    const int count = rounded_rows(batch.count(set), tile_tokens_, limit);
    bucket.sets[index_of(set)].count = count;
    used_ = rows_at(bucket, set) + words_of<RowInfo>(count);
  }
  describe_rows(batch, sequences);
  const int runs_at = append<RowBlock>(runs_);
  bucket.lone_rows = runs_.size() == batch.rows.size();
  if (recurrent_) bucket.runs = rounded_rows(static_cast<int>(runs_.size()), 2, limits_.sequences);
  for (const RowSet set : stored_sets) {
    const int index = index_of(set);
    RowSetHeader header = plan_attention(batch, set);
    header.runs = static_cast<int>(runs_.size());
    header.runs_at = runs_at;
    bucket.sets[index].shallow = bucket.lone_rows && is_shallow(header, rows_[index]);
    bucket.sets[index].items =
        bucket.sets[index].shallow ? 0 : rounded_work(header.items, header.count > 1 ? 32 : 8);
    bucket.sets[index].blocks = std::min(rounded_work(header.blocks, 8), bucket.sets[index].count);
    bucket.sets[index].spans = std::min(rounded_work(header.spans, 1), most_spans_);
    std::memcpy(&words_[header_at(bucket, set)], &header, sizeof header);
    std::copy(rows_[index].begin(), rows_[index].end(),
              reinterpret_cast<RowInfo*>(&words_[rows_at(bucket, set)]));
  }

  size_t adjustments = 0;
  for (const Draw& draw : batch.draws) adjustments += draw.adjustments.size();
  bucket.draws = !batch.draws.empty() && adjustments <= kMostAdjustments;
  for (size_t row = 0; bucket.draws && row < batch.draws.size(); ++row) {
    const Draw& draw = batch.draws[row];
    const DrawInfo info = {draw.settings, static_cast<int>(draw.adjustments.size()),
                           append(draw.adjustments)};
    std::memcpy(&words_[kDrawsAt + words_of<DrawInfo>(row)], &info, sizeof info);
  }
  return bucket;
}

}  // namespace isobit::gpu
