const int kChannelThreads = 128;
// At least a convolution's history, so that only a run's first invocation needs the state.
const int kConvolvedRows = 8;
const int kDeltaTeams = 16;

struct StateArgs {
  Address in_first_slot;
  uint64_t slot_bytes;
};

struct ConvolveShaderArgs {
  StepRows rows;
  StateArgs state;
  Address x;
  Address weights;
  Address to;
  int taps;
  int width;
};

struct DeltaNetShaderArgs {
  StepRows rows;
  StateArgs state;
  Address qkv;
  Address alpha;
  Address beta;
  Address rates;
  Address alpha_bias;
  Address to;
  int heads;
  int key_heads;
  int value_size;
  int columns;  // of a workgroup: kDeltaTeams, or half
  float epsilon;
  float scale;
};
