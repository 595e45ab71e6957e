// A row of logits with its bias and penalties, for the two shaders of a draw.
#ifndef ADJUSTED_LOGITS_GLSL
#define ADJUSTED_LOGITS_GLSL

#include "sampling.glsl"
#include "step.glsl"

#include "draw_args.h"
ARGUMENTS(DrawShaderArgs);

struct DrawInfo {
  uint64_t noise_key;
  int top_k;
  float top_p;
  float min_p;
  float temperature;
  int adjustments;
  int adjustments_at;
};

struct Adjustment {
  int token;
  float bias;
  float repeat_penalty;
  float subtracted;
};

ARRAYS_OF(DrawInfo, 8, DrawInfos, ReadDrawInfos)
ARRAYS_OF(Adjustment, 4, Adjustments, ReadAdjustments)
ARRAYS_OF(u64vec2, 16, Parts, ReadParts)

// Above the key of every token that may be drawn.
const uint64_t kNotFinite = ~0ul;

int own_row() { return int(gl_WorkGroupID.x); }
DrawInfo draw_info() { return ReadDrawInfos(args.draws).at[own_row()]; }

float logit_at(int id) {
  return ReadFloats(row_at(args.logits, own_row(), args.vocabulary)).at[min(id, args.vocabulary - 1)];
}

Adjustment adjustment_at(int index) {
  return ReadAdjustments(args.rows.words + 4 * draw_info().adjustments_at).at[index];
}

// The first for this token or a later one, or else the end.
int adjustment_from(int id) {
  int low = 0;
  for (int high = draw_info().adjustments; low < high;) {
    const int middle = (low + high) / 2;
    if (adjustment_at(middle).token < id) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

bool adjusts_before(int index, int end) {
  return index < draw_info().adjustments && adjustment_at(index).token < end;
}

// 0 for a token that is banned, or past the last.
uint64_t adjusted_key(int id) {
  float logit = logit_at(id);
  const int index = adjustment_from(id);
  if (id >= args.vocabulary) return 0ul;
  if (!is_finite(logit)) return kNotFinite;
  if (adjusts_before(index, id + 1)) {
    const Adjustment by = adjustment_at(index);
    logit = plus(logit, by.bias);
    logit = is_above(logit, 0.0) ? divided(logit, by.repeat_penalty) : times(logit, by.repeat_penalty);
    logit = minus(logit, by.subtracted);
  }
  return is_finite(logit) || bits_of(logit) == kInfinityBits ? rank_key(id, logit) : 0ul;
}

#endif
