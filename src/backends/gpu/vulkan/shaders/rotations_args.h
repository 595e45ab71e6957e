struct RotationsArgs {
  StepRows rows;
  Address turns;
  Address rotations;
  // The bits of doubles.
  uint64_t quarter_turn;
  uint64_t reciprocals[11];  // of 1 * 2, 2 * 3 and so on
  int pairs;
  float base;
  float growth;
  int period;
};
