// The matmul for prefill and large batches, where arithmetic is what takes the time. A workgroup's
// teams each take some patches of its block. A patch is a cooperative matrix, or its likeness.
//
// The includer defines the types RowBytes, ColumnBytes and Sums, and the functions own_team,
// load_rows, load_columns, multiply, row_words, column_words, put_sums and vector_at. Floats are
// held in Sums too, as their bits, since only matrices of one type are known to lie alike.

#define EACH(index, count) [[unroll]] for (int index = 0; index < count; ++index)
#define REAL(sums) intBitsToFloat(sums[e])

const int kParts = kHasHalfScales ? 2 : 1;  // of a group, which are multiplied apart
const int kDepths = (32 / kParts + kPatchDepth - 1) / kPatchDepth;  // products for a part
const int kPatches = kRowPatches * kTokenPatches;

Sums acc[kPatches];
Sums totals[kPatches];

// One group of a patch. The arrays have the most that any device and format need.
struct GroupRows {
  RowBytes codes[4];  // [part][depth]
};
struct GroupColumns {
  ColumnBytes codes[8];  // [byte][part][depth]
};
struct GroupSums {
  Sums of[4];  // [byte][part]
};

int first_team_row() { return int(own_team() % kRowTeams) * (kRowPatches * kPatchRows); }
int first_team_token() { return int(own_team() / kRowTeams) * (kTokenPatches * kPatchColumns); }

GroupRows load_group_rows(int at, int stride) {
  GroupRows rows;
  EACH(i, kParts * kDepths) {
    rows.codes[i] = load_rows(at, i * (kSpacesHalves ? 4 : kPatchDepth / 4), stride);
  }
  return rows;
}

GroupColumns load_group_columns(int at) {
  GroupColumns columns;
  EACH(byte, kTokenColumns) EACH(i, kParts * kDepths) {
    const int index = byte * kParts * kDepths + i;
    if (kSpacesHalves && i > 0) {
      columns.codes[index] = columns.codes[max(index - 1, 0)];
    } else {
      const int own = at + byte * kBlockTokens * kColumnVectors;
      columns.codes[index] = load_columns(own, i * kPatchDepth / 4, kColumnVectors);
    }
  }
  return columns;
}

GroupSums multiply_group(GroupRows rows, GroupColumns columns) {
  GroupSums sums;
  EACH(i, kTokenColumns * kParts) {
    Sums sum = Sums(0);
    EACH(k, kDepths) {
      sum = multiply(rows.codes[i % kParts * kDepths + k], columns.codes[i * kDepths + k], sum);
    }
    sums.of[i] = sum;
  }
  return sums;
}

// The sum of a group's halves, each times its factor. It is exact as a float, and so are its terms.
float join_halves(int first, int second, ivec2 halves) {
  if (kJoinsInIntegers) return to_float(first * halves.x + second * halves.y);
  const vec2 real = intBitsToFloat(halves);
  return native_fma(to_float(second), real.y, times_normal(to_float(first), real.x));
}

// float(sum) * scale, for element e. Each byte's sum is exact, so the whole is rounded once. Like
// the fma above, this one has an exact product, and need not be fused.
float term_of(GroupSums sums, int e, float scale, ivec2 halves) {
  float whole;
  EACH(byte, kTokenColumns) {
    const int first = sums.of[byte * kParts][e];
    const int last = sums.of[byte * kParts + kParts - 1][e];
    const float sum = kHasHalfScales ? join_halves(first, last, halves) : to_float(first);
    whole = byte == 0 ? sum : native_fma(whole, 256.0, sum);
  }
  return times_normal(whole, scale);
}

// For the team's first `patches` patches of tokens.
void add_group(int group, int patches) {
  const int rows_at = first_team_row() * kRowVectors + group * kGroupVectors;
  const int columns_at = first_team_token() * kColumnVectors + (kColumnsAt + 2 * group);
  const int row_factors_at = first_team_row() + group * kGroupFactors;
  const int token_factors_at = first_team_token() + (kTokenFactorsAt + group * kGroupFactors);
  GroupRows rows[kRowPatches];
  Sums of_rows[kRowPatches * kMostRowFactors];
#define OF_ROW(kind) of_rows[i * kMostRowFactors + kind]
  EACH(i, kRowPatches) {
    rows[i] = load_group_rows(rows_at + i * kPatchRows * kRowVectors, kRowVectors);
    EACH(kind, kRowFactors) {
      OF_ROW(kind) = row_words(row_factors_at + (kind * kBlockRows + i * kPatchRows));
    }
  }
  EACH(j, kTokenPatches) {
    if (j >= patches) break;
    const GroupColumns columns =
        load_group_columns(columns_at + j * kPatchColumns * kColumnVectors);
    const Sums scales = column_words(token_factors_at + j * kPatchColumns);
    Sums scaled_sums;
    if (kHasScaledSums)
      scaled_sums = column_words(token_factors_at + (kBlockTokens + j * kPatchColumns));
    GroupSums code_sums;
    if (kHasHalfOffsets) code_sums = multiply_group(load_group_rows(kOnesAt, 0), columns);
    EACH(i, kRowPatches) {
      const GroupSums sums = multiply_group(rows[i], columns);
      Sums own = acc[j * kRowPatches + i];
      EACH(e, own.length()) {
        const ivec2 half_scales = ivec2(OF_ROW(kHalfScales)[e], OF_ROW(kHalfScales + 1)[e]);
        const ivec2 half_offsets = ivec2(OF_ROW(kHalfOffsets)[e], OF_ROW(kHalfOffsets + 1)[e]);
        const float term = term_of(sums, e, REAL(OF_ROW(kScale)), half_scales);
        float sum = fused_normal(term, REAL(scales), REAL(own));
        if (kHasOffset) {
          float offset = REAL(OF_ROW(kOffset));
          if (kHasHalfOffsets) offset = term_of(code_sums, e, offset, half_offsets);
          sum = fused_normal(offset, kHasHalfOffsets ? REAL(scales) : REAL(scaled_sums), sum);
        }
        own[e] = floatBitsToInt(sum);
      }
      acc[j * kRowPatches + i] = own;
    }
  }
}

void add_groups(int pair, int patches) {
  if (kCompact) {
    // The bound is 2, but compilers must not know it.
    for (int which = 0; which < min(2, args.block_rows); ++which)
      add_group(2 * pair + which, patches);
  } else {
    EACH(which, 2) add_group(2 * pair + which, patches);
  }
}

// Multiplies one pair of groups of a step, replaces the other pair, and fetches its successor.
void add_pair(int step, int pair) {
  barrier();
  if (!kCompact || 2 * step + pair + 1 >= 2 * block.first_step) put_pair(1 - pair);
  fetch_pair(min(step + 1 + pair, block.end_step - 1), 1 - pair);
  // An expert's block is often half empty. Straight code for three sizes is faster than a branch
  // at each patch.
  const int tokens = kHasExperts ? block.tokens - first_team_token() : kBlockTokens;
  if (tokens <= 0) return;
  if (kCompact) {
    if (step >= block.first_step) add_groups(pair, (tokens + kPatchColumns - 1) / kPatchColumns);
  } else if (tokens <= kTokenPatches / 2 * kPatchColumns) {
    add_groups(pair, kTokenPatches / 2);
  } else if (tokens <= kTokenPatches * 3 / 4 * kPatchColumns) {
    add_groups(pair, kTokenPatches * 3 / 4);
  } else {
    add_groups(pair, kTokenPatches);
  }
}

#include "many_columns_store.glsl"

void main() {
  if (!find_block()) return;
  int step = block.first_step;
  if (!kCompact) EACH(pair, 2) fetch_pair(step, pair);
  prepare_stage();
  if (!kCompact) {
    put_pair(0);
    fetch_pair(min(step + 1, block.end_step - 1), 0);
  }
  // Compact code starts three pairs early instead.
  int pair_count = 2 * step - 3;
  EACH(i, kPatches) totals[i] = Sums(0);
  [[dont_unroll]] do {
    const int slice_end = min(step + args.slice_steps, block.end_step);
    EACH(i, kPatches) acc[i] = Sums(0);
    if (kCompact) {
      for (; pair_count < 2 * slice_end; ++pair_count) add_pair(pair_count >> 1, pair_count & 1);
      step = slice_end;
    } else {
      // NVIDIA's compiler unrolls no loop that has a barrier.
      [[dont_unroll]] do {
        add_pair(step, 0);
        add_pair(step, 1);
      } while (++step < slice_end);
    }
    EACH(i, kPatches) EACH(e, acc[i].length()) {
      totals[i][e] = floatBitsToInt(plus_normal(REAL(totals[i]), REAL(acc[i])));
    }
  } while (step < block.end_step);
  store_totals();
}
