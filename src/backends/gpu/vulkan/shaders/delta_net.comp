// Gated DeltaNet, row by row, as the definition is. A team of eight invocations holds one column of
// a head's state, each one lane of its sums, and prepares one row of each chunk for all the teams.
// The state is [element / 8][column][element % 8].
#version 460
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"

layout(local_size_x = 128) in;

#include "lanes.glsl"
#include "numerics.glsl"
#include "step.glsl"

#include "recurrence_args.h"
ARGUMENTS(DeltaNetShaderArgs);

layout(constant_id = 0) const int kKeySize = kMaxDeltaSize;
const int kOwn = kKeySize / kDeltaLanes;
const int kFours = (kOwn + 3) / 4;

const int kQuery = 0;
const int kKey = 1;
const float kLeastState = TWO_TO(-60);

// For each row of the chunk.
shared vec4 units[kDeltaTeams][2][kMaxDeltaSize / 4];  // each lane's elements, four at a time
shared bool needs_guards[kDeltaTeams][kDeltaLanes];
shared float values[kDeltaTeams][kDeltaTeams];
shared vec2 gates[kDeltaTeams];  // decay and strength

int lane() { return own_index() % kDeltaLanes; }
int team() { return own_index() / kDeltaLanes; }

// ln(1 + e^x). The power is 0 or at least 2^-65.
float softplus(float x) {
  const float e = power_of_two(times_normal(x, kLog2E));
  const float sum = plus_normal(1.0, e);
  if (!(x < 20.0)) return x;
  return sum == 1.0 ? e : times_normal(natural_log(sum), divided(e, minus_normal(sum, 1.0)));
}

vec2 delta_gates(int row, int head) {
  const float alpha = ReadFloats(args.alpha).at[row * args.heads + head];
  const float beta = ReadFloats(args.beta).at[row * args.heads + head];
  const float span = softplus(plus_normal(alpha, ReadFloats(args.alpha_bias).at[head]));
  const float exponent = times_normal(times(ReadFloats(args.rates).at[head], span), kLog2E);
  return vec2(nan_unless_finite(exponent, power_of_two(exponent)),
              activate(kSigmoid, beta, 1.0, 0.0));
}

// Returns whether one of the lane's results is subnormal.
bool make_unit(ReadFloats x, int which) {
  vec4 own[kFours];
  float squares = 0;
  float least = 1;
  [[unroll]] for (int i = 0; i < 4 * kFours; ++i) {
    const float element = i < kOwn ? x.at[i * kDeltaLanes + lane()] : 1.0;
    own[i / 4][i % 4] = element;
    if (i < kOwn) squares = native_fma(element, element, squares);
    least = at_most_normal(abs(element), least);
  }
  if (!kFmaIsFused || !kFmaKeepsSubnormals && least < TWO_TO(-62)) {
    squares = 0;
    [[dont_unroll]] for (int at = lane(); at < kKeySize; at += kDeltaLanes) {
      squares = fused(x.at[at], x.at[at], squares);
    }
  }
  const float factor = divided(1.0, root(plus(sum_in_pairs(squares, kDeltaLanes), args.epsilon)));
  bool has_subnormal = false;
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    const vec4 unit = times(own[i], vec4(factor));
    units[team()][which][i * kDeltaLanes + lane()] = unit;
    has_subnormal = any(lessThan(magnitude_bits(unit) - 1u, uvec4(kLeastNormalBits))) || has_subnormal;
  }
  return has_subnormal;
}

void prepare(int row, int head, int first_column) {
  const int key_width = args.key_heads * kKeySize;
  const Address qkv = row_at(args.qkv, row, 2 * key_width + args.heads * args.value_size);
  for (int column = lane(); column < args.columns; column += kDeltaLanes)
    values[team()][column] = ReadFloats(qkv).at[2 * key_width + first_column + column];
  const vec2 own_gates = delta_gates(row, head);
  if (lane() == 0) gates[team()] = own_gates;
  bool has_subnormal = false;
  [[dont_unroll]] for (int which = kQuery; which <= kKey; ++which) {
    const Address x = qkv + 4 * (which * key_width + head % args.key_heads * kKeySize);
    has_subnormal = make_unit(ReadFloats(x), which) || has_subnormal;
  }
  needs_guards[team()][lane()] = has_subnormal;
}

// Each is 0 or at least 2^-60, and a decay is 0 or at least 2^-65, so their product needs no guard.
float state[kOwn];

float unit_element(int at, int which, int i) {
  return units[at][which][i / 4 * kDeltaLanes + lane()][i % 4];
}

// The guarded loops are not unrolled, so they bring each element to the front in turn.
void turn_state(float last) {
  [[unroll]] for (int i = 0; i + 1 < kOwn; ++i) state[i] = state[i + 1];
  state[kOwn - 1] = last;
}

// With no subnormal operand, a chain is right unless one of its sums has vanished.
float product_with_state(int at, int which, vec4 unit[kFours], bool guarded) {
  float sum = 0;
  float least = 1;
  [[unroll]] for (int i = 0; i < kOwn; ++i) {
    sum = native_fma(state[i], unit[i / 4][i % 4], sum);
    least = at_most_normal(abs(sum), least);
  }
  if (guarded || !kFmaKeepsSubnormals && least < TWO_TO(-126)) {
    sum = 0;
    [[dont_unroll]] for (int i = 0; i < kOwn; ++i) {
      sum = fused(state[0], unit_element(at, which, i), sum);
      turn_state(state[0]);
    }
  }
  return sum_in_pairs(sum, kDeltaLanes);
}

// Takes in a row of the chunk, and returns the column's product with its query.
float advance(int at, int column) {
  vec4 query[kFours];
  vec4 key[kFours];
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    query[i] = units[at][kQuery][i * kDeltaLanes + lane()];
    key[i] = units[at][kKey][i * kDeltaLanes + lane()];
  }
  const bool guarded = !kFmaIsFused || !kFmaKeepsSubnormals && needs_guards[at][lane()];
  const float decay = gates[at].x;
  const float recalled = product_with_state(at, kKey, key, guarded);
  const float correction = times(fused(recalled, negated(decay), values[at][column]), gates[at].y);
  if (guarded || !kFmaKeepsSubnormals && is_subnormal(correction)) {
    [[dont_unroll]] for (int i = 0; i < kOwn; ++i) {
      const float kept = times_normal(state[0], decay);
      turn_state(zero_if_below(fused(unit_element(at, kKey, i), correction, kept), kLeastState));
    }
  } else {
    [[unroll]] for (int i = 0; i < kOwn; ++i) {
      const float next = native_fma(key[i / 4][i % 4], correction, times_normal(state[i], decay));
      state[i] = abs(next) < kLeastState ? 0.0 : next;
    }
  }
  return product_with_state(at, kQuery, query, guarded);
}

void main() {
  if (int(gl_WorkGroupID.y) >= header_of(args.rows).runs) return;
  const RowBlock run = run_of(args.rows, int(gl_WorkGroupID.y));
  const RowInfo info = row_info(args.rows, run.first);
  const int width = args.heads * args.value_size;
  const int first_column = int(gl_WorkGroupID.x) * args.columns;
  // Spare teams repeat another's work, and write nothing.
  const bool writes = team() < args.columns;
  const int column = writes ? team() : 0;
  Floats stored = Floats(args.state.in_first_slot + info.sequence * args.state.slot_bytes +
                         4 * ((first_column + column) * kDeltaLanes + lane()));
  [[unroll]] for (int i = 0; i < kOwn; ++i) {
    state[i] = info.position > 0 ? stored.at[i * width * kDeltaLanes] : 0.0;
  }

  for (int first = 0; first < run.count; first += kDeltaTeams) {
    prepare(run.first + min(first + team(), run.count - 1), first_column / args.value_size,
            first_column);
    barrier();
    for (int at = 0; at < min(kDeltaTeams, run.count - first); ++at) {
      const float result = times(advance(at, column), args.scale);
      if (writes && lane() == 0)
        Floats(row_at(args.to, run.first + first + at, width)).at[first_column + column] = result;
    }
    barrier();
  }
  [[unroll]] for (int i = 0; i < kOwn; ++i) {
    if (writes) stored.at[i * width * kDeltaLanes] = state[i];
  }
}
