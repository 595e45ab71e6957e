#pragma once

// The loops around the integer sums of r8 and q16. Those come from an `Adder`, which has
//   kForm and kBand;
//   kTokens, the most in a tile;
//   sum(block, lookahead, sums), which fills kTokenSums of `sums` for each token.

#include "backends/cpu/kernels/long_forms.h"
#include "backends/cpu/kernels/prefetch.h"

namespace isobit::cpu::ISOBIT_ISA {

// Makes the two planes of a panel of q16.
class PlaneSplitter {
 public:
  ISOBIT_INLINE PlaneSplitter(const uint8_t* codes, int steps, Prefetch prefetch, uint8_t* planes)
      : prefetcher_(codes, prefetch),
        codes_(codes),
        low_(planes),
        plane_bytes_(steps * kPanelStepBytes),
        steps_left_(steps) {}

  ISOBIT_INLINE void split(int steps) {
    for (; steps > 0 && steps_left_ > 0; --steps, --steps_left_) {
      prefetcher_.advance_to(codes_ + 2 * kPanelStepBytes);
      split_planes(codes_, kPanelStepBytes, low_, low_ + plane_bytes_);
      codes_ += 2 * kPanelStepBytes;
      low_ += kPanelStepBytes;
    }
  }

 private:
  Prefetcher prefetcher_;
  const uint8_t* codes_;
  uint8_t* low_;
  int plane_bytes_;
  int steps_left_;
};

// A block of weights, and a tile of tokens.
struct LongBlock {
  const uint8_t* weights[kMostBlockPanels];  // those past `panels` repeat the last
  int panels;
  const uint8_t* lines;
  int tokens;
  int steps;
  Prefetch prefetch;
  PlaneSplitter* splitter;  // if not null, it has yet to make the weights
};

// What will be needed next arrives while the sums are made. An Adder calls this at each step.
struct Lookahead {
  ISOBIT_INLINE void step() {
    next_band.step();
    next_tile.step();
    results.step();
  }

  SlowFetch next_band;
  SlowFetch next_tile;
  SlowFetch results;
};

template <class Adder>
class LongMatMul {
 public:
  static void place(const LongInput& input, int token, const uint8_t* codes, float scale) {
    place_in_tile<kForm, Adder::kTokens>(input, token, codes, scale);
  }

  static void multiply(const PackedMatrix& matrix, const MatMulPart& part, const LongInput& input,
                       float* out, uint8_t* scratch) {
    const LongMatMul self(matrix, input, out, scratch);
    const int panels = part.last_panel - part.first_panel;
    // One tile reads each weight once, and so gains nothing from a band.
    const int band =
        self.tiles_ == 1 ? kPanels : band_panels(Adder::kBand, matrix.panel_bytes, panels);
    for (int panel = part.first_panel; panel < part.last_panel; panel += band) {
      self.multiply_band(panel, smaller(band, part.last_panel - panel), part.first_token,
                         part.last_token);
    }
  }

 private:
  static constexpr LongForm kForm = Adder::kForm;
  static constexpr bool kSplits = kForm == LongForm::planes;
  static constexpr int kPanels = kSplits ? 1 : kMostBlockPanels;  // in a block

  LongMatMul(const PackedMatrix& matrix, const LongInput& input, float* out, uint8_t* scratch)
      : matrix_(matrix),
        input_(input),
        out_(out),
        scratch_(scratch),
        steps_(step_count<kForm>(input)),
        tiles_(divide_up(input.tokens, Adder::kTokens)) {}

  const uint8_t* panel_at(int panel) const { return matrix_.data + panel * matrix_.panel_bytes; }
  const uint8_t* codes_of(int panel) const { return panel_at(panel) + sizeof(LongPanelHeader); }
  uint8_t* plane_at(int in_band, int plane) const {
    return scratch_ + static_cast<size_t>(2 * in_band + plane) * steps_ * kPanelStepBytes;
  }
  float* result_at(int token, int panel) const {
    return out_ + static_cast<size_t>(token) * matrix_.rows + panel * kPanelRows;
  }
  int tile_tokens(int first) const { return smaller(Adder::kTokens, input_.tokens - first); }

  // What is fetched while the tile from `token` on goes past a band: its share of the next band,
  // and the next tile.
  Lookahead lookahead_for(int first_panel, int panels, int token) const {
    if (tiles_ == 1) return {};
    const int steps = divide_up(panels, kPanels) * steps_;
    const int after = first_panel + panels;
    const size_t coming =
        smaller(panels, divide_up(matrix_.rows, kPanelRows) - after) * matrix_.panel_bytes;
    const size_t share = round_up<size_t>(coming / tiles_, kLineBytes);
    const int next = token + Adder::kTokens < input_.tokens ? token + Adder::kTokens : 0;
    const uint8_t* lines = tile_lines<kForm>(input_, next);
    const size_t bytes = tile_lines<kForm>(input_, next + tile_tokens(next)) - lines;
    return {{panel_at(after) + token / Adder::kTokens * share, share, steps},
            {lines, bytes, steps}};
  }

  void multiply_band(int first_panel, int panels, int first_token, int last_token) const {
    for (int token = first_token; token < last_token; token += Adder::kTokens) {
      Lookahead lookahead = lookahead_for(first_panel, panels, token);
      LongBlock block = {.lines = tile_lines<kForm>(input_, token),
                         .tokens = tile_tokens(token),
                         .steps = steps_,
                         .prefetch = token == 0 && !kSplits ? input_.prefetch : Prefetch::none};
      for (int at = 0; at < panels; at += kPanels) {
        const int panel = first_panel + at;
        const int count = smaller(kPanels, panels - at);
        PlaneSplitter splitter(codes_of(panel), steps_, input_.prefetch, plane_at(at, 0));
        block.splitter = kSplits && token == first_token ? &splitter : nullptr;
        block.panels = kSplits ? 2 : count;
        for (int i = 0; i < kMostBlockPanels; ++i)
          block.weights[i] = kSplits ? plane_at(at, i) : codes_of(panel + smaller(i, count - 1));
        lookahead.results = {result_at(token, panel), sizeof(float) * matrix_.rows, block.tokens,
                             count};
        LineSums sums[Adder::kTokens * kTokenSums<kForm>];
        Adder::sum(block, lookahead, sums);
        for (int i = 0; i < count; ++i) write_results(sums, token, block.tokens, panel + i, i);
      }
    }
  }

  void write_results(const LineSums* sums, int first_token, int tokens, int panel,
                     int in_block) const {
    const LongPanelHeader header = load<LongPanelHeader>(panel_at(panel));
    const auto* token = reinterpret_cast<const LongToken*>(input_.bytes) + first_token;
    const size_t stride = matrix_.rows;
    const int rows = smaller(kPanelRows, matrix_.rows - panel * kPanelRows);
    float* to = result_at(first_token, panel);
    for (int i = 0; i < tokens; ++i, sums += kTokenSums<kForm>, to += stride) {
      float partial[kPanelRows];
      ISOBIT_UNROLL
      for (int tile = 0; tile < kPanelTiles; ++tile) {
        store((rows == kPanelRows ? to : partial) + tile * kLanes,
              dot_from_sums<kForm>(sums, token[i], header, in_block, tile) *
                  load_floats(header.scales + tile * kLanes) * Floats(token[i].scale));
      }
      if (rows < kPanelRows) __builtin_memcpy(to, partial, rows * sizeof(float));
    }
  }

  const PackedMatrix& matrix_;
  const LongInput& input_;
  float* out_;
  uint8_t* scratch_;
  int steps_;
  int tiles_;
};

}  // namespace isobit::cpu::ISOBIT_ISA
