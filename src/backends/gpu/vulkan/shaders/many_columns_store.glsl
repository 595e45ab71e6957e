// How the matmul for many columns ends. Part of many_columns.glsl.

// One total of a marked row, by arithmetic that keeps subnormals. The format has only scales.
float careful_total(int row, int token) {
  const int column = (block.first_token + token) * kTokenColumns;
  const int lower = row / 8 % 2;
  float total = 0;
  float sum = 0;
  [[dont_unroll]] for (int group = 4 * block.first_step; group < 4 * block.end_step; ++group) {
    const int pair = group / 2 % 2;
    const int which = group % 2;
    const Address weights = step_address(block.part.data, first_step_of(row / 16) + group / 4);
    const Address inputs = activation_step(args.x, column, group / 4);
    const PairFields fields = load_fields(weights, 0, pair, row % 8);
    int product = 0;
    [[dont_unroll]] for (int t = 0; t < 4; ++t) {
      const PairCodes packed = load_codes(weights, pair, row % 8, t);
      const uvec4 codes = unpack_codes(fields, packed, pair, which, t, args.tables);
      EACH(byte, kTokenColumns) {
        const uvec2 x = ReadWord2s(inputs).at[64 * pair + 8 * (column % 8 + byte) + 2 * t + which];
        const int own = dot_bytes(codes[lower], x.x, dot_bytes(codes[2 + lower], x.y, 0));
        product += own << 8 * (kTokenColumns - 1 - byte);
      }
    }
    const float term = scale_sum(to_float(product), unpack_factors(fields, which).scale[lower]);
    sum = add_term(term, ReadFloats(inputs + scale_offset(column, which)).at[16 * pair], sum);
    if ((group + 1) % (4 * args.slice_steps) == 0 || group + 1 == 4 * block.end_step) {
      total = add_slice(total, sum);
      sum = 0;
    }
  }
  return total;
}

// Totals leave through shared memory, a patch of each team's tokens in a turn. There they lie by
// tokens, so that an invocation can take four adjacent rows.
const int kRowFours = kBlockRows / 4;
const int kTokenVectors = kRowFours + 1;
const int kTurnTokens = kTokenTeams * kPatchColumns;

void put_totals(int turn) {
  const int at = int(own_team() / kRowTeams) * kPatchColumns * kTokenVectors + first_team_row() / 4;
  EACH(j, kTokenPatches) EACH(i, kRowPatches) {
    if (j == turn) put_sums(at + i * kPatchRows / 4, kTokenVectors, totals[j * kRowPatches + i]);
  }
}

// `index` is the token's among those of the turn.
vec4 four_totals(uint index, int token, int row) {
  vec4 four = uintBitsToFloat(vector_at(index * kTokenVectors + row / 4));
  if (kMarksRows) {
    [[dont_unroll]] for (int i = 0; i < 4; ++i) {
      if (factors[kMarksAt + row + i] != 0) four[i] = careful_total(row + i, token);
    }
  }
  return four;
}

void store_products(vec4 four, int token, int row, vec4 biases) {
  const int place = block.first_token + token;
  if (args.slice_sums != 0) {
    const Address sums = slice_row(int(gl_WorkGroupID.z), place);
    Float4s(sums).at[gl_WorkGroupID.y * kRowFours + row / 4] = four;
    return;
  }
  const int product = kHasExperts ? ReadInts(args.pairs).at[place] : place;
  const int rows = block.part.rows;
  if (block.part.bias != 0) four = plus(four, biases);
  store_four(row_at(block.part.to, product, rows), block.first_row + row, rows, four);
}

void store_totals() {
  const int row = int(gl_LocalInvocationIndex % kRowFours) * 4;
  const int rows = block.part.rows;
  const int at = block.first_row + row;
  vec4 biases = vec4(0);
  if (block.part.bias != 0 && at < rows)
    biases = load_four(row_at(block.part.bias, block.expert, rows), at, rows, false);
  const int turns = min(kTokenPatches, (block.tokens + kPatchColumns - 1) / kPatchColumns);
  [[dont_unroll]] for (int turn = 0; turn < turns; ++turn) {
    barrier();
    put_totals(turn);
    barrier();
    for (uint first = 0; first < kTurnTokens; first += kInvocations / kRowFours) {
      const uint index = first + gl_LocalInvocationIndex / kRowFours;
      const uint own_patch = index / kPatchColumns * kTokenPatches + turn;
      const int token = int(own_patch * kPatchColumns + index % kPatchColumns);
      if (index < kTurnTokens && token < block.tokens && at < rows)
        store_products(four_totals(index, token, row), token, row, biases);
    }
  }
}
