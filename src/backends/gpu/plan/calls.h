#pragma once

// The work of a step, as a GPU backend must do it. A call is one kernel or a few.

#include <variant>

#include "backends/gpu/plan/arguments.h"
#include "backends/gpu/plan/long_calls.h"

namespace isobit::gpu {
namespace call {

struct Embed {
  Rows rows;
  DeviceMatrix table;
  op::Embed::By by;
  float* out;
};
struct Rotations {
  Rows rows;
  const double* turns;  // the short table, then the long one
  int pairs;
  RopeMagnitude magnitude;
  Rotation* out;  // [row][pair]
};
struct Route : RouteArgs {
  Rows rows;
};
struct GroupByExpert {
  Rows rows;
  ExpertRouting routing;
};
struct MultiplyQuantized : MatMulArgs {};
// For few pairs an expert, on tensor cores. Its input is not in the places of any groups, and its
// parts need no `out`. With groups, it neither routes nor mixes, and its input is not wide.
struct MultiplyExperts : MatMulArgs {
  static constexpr int kMostColumns = 2 * kTileColumns;  // in a block of the groups
  // To mix, a block needs a warp for every few slices of each chosen expert.
  static constexpr int kMostWarps = 8;
  static constexpr int kWarpSlices = 4;
  RouteArgs route;        // if it has logits, the call routes first
  bool routes_are_ready;  // whether the call just before is of this kind, and has the same routes
  // A gated call's blocks are long, and its last leave the card idle. So the call that reads its
  // results may take each block of the groups as soon as that is finished.
  bool counts_finished;
  bool awaits_finished;
  ExpertGating gating;
  float* mixed;  // if not null, it mixes its products
};
struct Copy : MapArgs {
  bool follows_host = false;
};
struct Select : MapArgs {};
struct Add : MapArgs {};
struct Scale : MapArgs {
  const float* gain;
  bool single_gain;
};
struct Columns : MapArgs {
  op::Columns op;
};
struct Activate : MapArgs {
  op::Activate op;
};
struct MixExperts : MapArgs {
  int chosen;
  bool may_wait = false;  // whether a backend may leave it to the next call, which is an RmsNorm
};
struct RmsNorm : NormArgs {
  float epsilon;
  MixExperts mix{};  // if it `may_wait`, it gives `b`
};
// Any groups have blocks of kFewTokens or kManyTokens, and no padding.
struct MultiplyFloats : MatMulArgs {
  static constexpr int kFewTokens = 8;
  static constexpr int kManyTokens = 64;
  static constexpr int kBlockRows = 128;
  const float* x;
  size_t slice_floats;  // in slice_sums
  RmsNorm norm;         // if it has a gain, the call computes it first, and it gives x
};
struct LayerNorm : NormArgs {
  float epsilon;
};
struct PrepareHeads {
  int head_size;
  HeadJob first;
  HeadJob second;  // may have no heads
};
struct AttendByTiles : AttendArgs {
  HeadJob unprepared;  // the queries, which it prepares itself
  HeadJob keys;        // that it stores too, one for each sequence; may have no heads
  bool whole_rows;     // whether every row is within one span, and short enough for one block
};
struct AttendByBlocks : AttendArgs {
  int most_spans;     // the bucket's
  size_t most_items;  // that tile_sums has room for
};
struct Convolve : ConvolveArgs {};
struct DeltaNet : DeltaNetArgs {};
struct Draw : DrawArgs {};
struct Host {  // once all before it has ended: see HostWork
  int node;
};
struct Borrow {  // a lent weight, for the calls up to its GiveBack
  int weight;
};
struct GiveBack {
  int weight;
};

}  // namespace call

using Call =
    std::variant<call::Embed, call::Rotations, call::Route, call::GroupByExpert,
                 call::MultiplyQuantized, call::MultiplyExperts, call::MultiplyFloats,
                 call::MultiplyLong, call::QuantizeLong, call::ActivateLong, call::NormalizeLong,
                 call::Copy, call::Select, call::Add, call::Scale, call::Columns, call::Activate,
                 call::MixExperts, call::RmsNorm, call::LayerNorm, call::PrepareHeads,
                 call::AttendByTiles, call::AttendByBlocks, call::Convolve, call::DeltaNet,
                 call::Draw, call::Host, call::Borrow, call::GiveBack>;

}  // namespace isobit::gpu
