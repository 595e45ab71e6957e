#pragma once

// The loops around the integer sums of r8 and q16. Those come from an `Adder`, which has
//   kForm and kBand;
//   kTokens, the most in a tile;
//   sum(block, lookahead, sums), which fills kTokenSums of `sums` for each token.

#include "backends/cpu/kernels/long_forms.h"
#include "backends/cpu/kernels/prefetch.h"

namespace isobit::cpu::ISOBIT_ISA {

// A block of weights, and a tile of tokens.
struct LongBlock {
  const uint8_t* weights[kMostBlockPanels];  // those past `panels` repeat the last
  int panels;
  const uint8_t* lines;
  int tokens;
  int steps;
  Prefetch prefetch;
};

// Brings memory into the L2 cache a little at each step: a range over `steps`, or a row at a time.
class SlowFetch {
 public:
  SlowFetch() = default;
  ISOBIT_INLINE SlowFetch(const void* start, size_t bytes, int steps)
      : next_(static_cast<const uint8_t*>(start)),
        lines_left_(static_cast<int>(bytes / kLineBytes)),
        step_lines_(divide_up(lines_left_, steps)) {}
  ISOBIT_INLINE SlowFetch(const void* start, size_t stride, int rows, int row_lines)
      : next_(static_cast<const uint8_t*>(start)),
        lines_left_(rows * row_lines),
        step_lines_(row_lines),
        gap_(stride - row_lines * kLineBytes) {}

  ISOBIT_INLINE void step() {
    if (lines_left_ <= 0) return;
    const uint8_t* line = next_;
#pragma GCC unroll 1
    for (int i = 0; i < step_lines_; ++i, line += kLineBytes) __builtin_prefetch(line, 0, 2);
    next_ = line + gap_;
    lines_left_ -= step_lines_;
  }

 private:
  const uint8_t* next_ = nullptr;
  int lines_left_ = 0;
  int step_lines_ = 0;
  size_t gap_ = 0;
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

  static void multiply(const PackedMatrix& matrix, int first_panel, int last_panel,
                       const LongInput& input, float* out, uint8_t* scratch) {
    const LongMatMul self(matrix, input, out, scratch);
    // One tile reads each weight once, and so gains nothing from a band.
    const int band = self.tiles_ == 1
                         ? kPanels
                         : band_panels(Adder::kBand, matrix.panel_bytes, last_panel - first_panel);
    for (int panel = first_panel; panel < last_panel; panel += band) {
      self.multiply_band(panel, smaller(band, last_panel - panel));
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

  void split_panel(int panel, int in_band) const {
    const uint8_t* from = codes_of(panel);
    Prefetcher prefetcher(from, input_.prefetch);
    for (int at = 0; at < steps_ * kPanelStepBytes; at += kPanelStepBytes) {
      prefetcher.advance_to(from + 2 * (at + kPanelStepBytes));
      split_planes(from + 2 * at, kPanelStepBytes, plane_at(in_band, 0) + at,
                   plane_at(in_band, 1) + at);
    }
  }

  void multiply_band(int first_panel, int panels) const {
    const int tile_steps = divide_up(panels, kPanels) * steps_;
    Lookahead lookahead;
    if (tiles_ > 1) {
      const int after = first_panel + panels;
      const int coming = smaller(panels, divide_up(matrix_.rows, kPanelRows) - after);
      lookahead.next_band = {panel_at(after), coming * matrix_.panel_bytes, tiles_ * tile_steps};
    }
    for (int token = 0; token < input_.tokens; token += Adder::kTokens) {
      LongBlock block = {.lines = tile_lines<kForm>(input_, token),
                         .tokens = tile_tokens(token),
                         .steps = steps_,
                         .prefetch = token == 0 && !kSplits ? input_.prefetch : Prefetch::none};
      if (tiles_ > 1) {
        const int next = token + block.tokens < input_.tokens ? token + block.tokens : 0;
        const uint8_t* lines = tile_lines<kForm>(input_, next);
        const size_t bytes = tile_lines<kForm>(input_, next + tile_tokens(next)) - lines;
        lookahead.next_tile = {lines, bytes, tile_steps};
      }
      for (int at = 0; at < panels; at += kPanels) {
        const int panel = first_panel + at;
        const int count = smaller(kPanels, panels - at);
        if (kSplits && token == 0) split_panel(panel, at);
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
