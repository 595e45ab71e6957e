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

// Each lane's elements, four at a time.
shared vec4 units[kDeltaTeams][2][kMaxDeltaSize / 4];  // the query, then the key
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

void make_unit(ReadFloats x, int which) {
  vec4 own[kFours];
  [[unroll]] for (int i = 0; i < 4 * kFours; ++i) {
    own[i / 4][i % 4] = i < kOwn ? x.at[i * kDeltaLanes + lane()] : 1.0;
  }
  float squares = 0;
  [[unroll]] for (int i = 0; i < kOwn; ++i) {
    squares = fused(own[i / 4][i % 4], own[i / 4][i % 4], squares);
  }
  const float factor = divided(1.0, root(plus(sum_in_pairs(squares, kDeltaLanes), args.epsilon)));
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    units[team()][which][i * kDeltaLanes + lane()] = times(own[i], vec4(factor));
  }
}

void prepare(int row, int head, int first_column) {
  const int key_width = args.key_heads * kKeySize;
  const Address qkv = row_at(args.qkv, row, 2 * key_width + args.heads * args.value_size);
  for (int column = lane(); column < args.columns; column += kDeltaLanes)
    values[team()][column] = ReadFloats(qkv).at[2 * key_width + first_column + column];
  const vec2 own_gates = delta_gates(row, head);
  if (lane() == 0) gates[team()] = own_gates;
  [[dont_unroll]] for (int which = 0; which < 2; ++which) {
    make_unit(ReadFloats(qkv + 4 * (which * key_width + head % args.key_heads * kKeySize)), which);
  }
}

float state[kOwn];

// Takes in a row of the chunk, and returns the column's product with its query.
float advance(int at, int column) {
  vec4 query[kFours];
  vec4 key[kFours];
  [[unroll]] for (int i = 0; i < kFours; ++i) {
    query[i] = units[at][0][i * kDeltaLanes + lane()];
    key[i] = units[at][1][i * kDeltaLanes + lane()];
  }
  float recalled = 0;
  [[unroll]] for (int i = 0; i < kOwn; ++i) recalled = fused(state[i], key[i / 4][i % 4], recalled);
  const float decay = gates[at].x;
  const float correction = times(
      fused(sum_in_pairs(recalled, kDeltaLanes), negated(decay), values[at][column]), gates[at].y);
  float sum = 0;
  [[unroll]] for (int i = 0; i < kOwn; ++i) {
    // The state is 0 or at least 2^-60, and the decay 0 or at least 2^-65.
    const float next = fused(key[i / 4][i % 4], correction, times_normal(state[i], decay));
    state[i] = zero_if_below(next, TWO_TO(-60));
    sum = fused(state[i], query[i / 4][i % 4], sum);
  }
  return sum_in_pairs(sum, kDeltaLanes);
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
