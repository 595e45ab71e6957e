// What a workgroup of a matmul of floats, r8 or q16 takes. Along z lie the blocks of grouped pairs,
// or lone pairs; along x, the runs that their tokens are cut into; and along y, blocks of rows.
#ifndef PRODUCT_BLOCK_GLSL
#define PRODUCT_BLOCK_GLSL

#include "optional_items.glsl"

#include "product_args.h"
ARGUMENTS(ProductArgs);

// Places whose tokens take the same weights.
struct TokenRun {
  int expert;
  int first;
  int count;  // there is none unless this is positive
};

TokenRun own_run(int most_tokens) {
  const int index = int(gl_WorkGroupID.z);
  TokenRun block = TokenRun(0, 0, row_count(args.rows));
  if (args.routes != 0) {
    const int row = index / args.chosen;
    const int expert =
        item_or(args.blocks == 0 ? args.routes : 0, index + row * args.chosen, 0, args.rows);
    block.expert = item_or(args.blocks, 4 * index, int(intBitsToFloat(expert)), args.rows);
    block.first = item_or(args.blocks, 4 * index + 1, index, args.rows);
    block.count = item_or(args.blocks, 4 * index + 2, int(row < block.count), args.rows);
  }
  const int done = int(gl_WorkGroupID.x) * most_tokens;
  return TokenRun(block.expert, block.first + done, min(block.count - done, most_tokens));
}

// With experts, a token is a pair. Past the run's last, that one repeats.
int token_of(TokenRun run, int index) {
  const int place = run.first + max(min(index, run.count - 1), 0);
  return item_or(args.pairs, place, place, args.rows);
}

// Each part has whole blocks of `block_tiles`. `first_tile` counts within an expert of the part.
ProductPart own_part(int block_tiles, out int first_tile) {
  first_tile = int(gl_WorkGroupID.y) * block_tiles;
  int index = 0;
  [[unroll]] for (int i = 0; i < 2; ++i) {
    if (index == i && first_tile >= args.parts[i].tiles) {
      first_tile -= (args.parts[i].tiles + block_tiles - 1) / block_tiles * block_tiles;
      ++index;
    }
  }
  return args.parts[index];
}

#endif
