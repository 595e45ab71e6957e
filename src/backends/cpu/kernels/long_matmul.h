#pragma once

// The loops around the integer sums of r8 and q16. Those come from an `Adder`, which has
//   kForm, and band(tokens);
//   kTokens, the most in a tile;
//   sum(block, lookahead, earlier, sums), which fills kTokenSums of `sums` for each token, and
//   meanwhile has the earlier block's results written.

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

// Scales a block's sums, and writes them to the result a token at a time.
template <LongForm kForm>
struct ResultWriter {
  ISOBIT_INLINE void write_token() {
    if (tokens_left == 0) return;
    ISOBIT_UNROLL
    for (int panel = 0; panel < kPanelsInBlock<kForm>; ++panel) {
      const int left = rows - panel * kPanelRows;
      if (left >= kPanelRows) {
        write_panel(panel, to + panel * kPanelRows);
      } else if (left > 0) {
        float all[kPanelRows];
        write_panel(panel, all);
        for (int row = 0; row < left; ++row) to[panel * kPanelRows + row] = all[row];
      }
    }
    --tokens_left;
    sums += kTokenSums<kForm>;
    ++token;
    to += stride;
  }

  ISOBIT_INLINE void finish() {
    while (tokens_left > 0) write_token();
  }

  ISOBIT_INLINE void write_panel(int panel, float* results) const {
    ISOBIT_UNROLL
    for (int tile = 0; tile < kPanelTiles; ++tile) {
      const LongPanelHeader& header = *headers[panel];
      store(results + tile * kLanes, dot_from_sums<kForm>(sums, *token, header, panel, tile) *
                                         load_floats(header.scales + tile * kLanes) *
                                         Floats(token->scale));
    }
  }

  int tokens_left = 0;
  int rows = 0;
  const LongPanelHeader* headers[kMostBlockPanels] = {};
  const LineSums* sums = nullptr;
  const LongToken* token = nullptr;
  float* to = nullptr;
  size_t stride = 0;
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
    const int band = self.tiles_ == 1
                         ? kPanels
                         : band_panels(Adder::band(input.tokens), matrix.panel_bytes, panels);
    for (int panel = part.first_panel; panel < part.last_panel; panel += band) {
      self.multiply_band(panel, smaller(band, part.last_panel - panel), part.first_token,
                         part.last_token);
    }
  }

 private:
  static constexpr LongForm kForm = Adder::kForm;
  static constexpr bool kSplits = kForm == LongForm::planes;
  static constexpr int kPanels = kPanelsInBlock<kForm>;

  LongMatMul(const PackedMatrix& matrix, const LongInput& input, float* out, uint8_t* scratch)
      : matrix_(matrix),
        input_(input),
        out_(out),
        scratch_(scratch),
        steps_(step_count<kForm>(input)),
        tiles_(divide_up(input.tokens, Adder::kTokens)) {}

  const uint8_t* panel_at(int panel) const { return matrix_.data + panel * matrix_.panel_bytes; }
  const LongPanelHeader* header_of(int panel) const {
    return reinterpret_cast<const LongPanelHeader*>(panel_at(panel));
  }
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
    const size_t share =
        coming > kSmallBandBytes ? 0 : round_up<size_t>(coming / tiles_, kLineBytes);
    const int next = token + Adder::kTokens < input_.tokens ? token + Adder::kTokens : 0;
    const uint8_t* lines = tile_lines<kForm>(input_, next);
    const size_t bytes = tile_lines<kForm>(input_, next + tile_tokens(next)) - lines;
    return {{panel_at(after) + token / Adder::kTokens * share, share, steps},
            {lines, bytes, steps}};
  }

  void multiply_band(int first_panel, int panels, int first_token, int last_token) const {
    LineSums sums[2][Adder::kTokens * kTokenSums<kForm>];
    int turn = 0;
    ResultWriter<kForm> earlier;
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
        Adder::sum(block, lookahead, earlier, sums[turn ^= 1]);
        earlier = {block.tokens,
                   smaller(count * kPanelRows, matrix_.rows - panel * kPanelRows),
                   {header_of(panel), header_of(panel + count - 1)},
                   sums[turn],
                   reinterpret_cast<const LongToken*>(input_.bytes) + token,
                   result_at(token, panel),
                   static_cast<size_t>(matrix_.rows)};
      }
    }
    earlier.finish();
  }

  const PackedMatrix& matrix_;
  const LongInput& input_;
  float* out_;
  uint8_t* scratch_;
  int steps_;
  int tiles_;
};

}  // namespace isobit::cpu::ISOBIT_ISA
