const int kArithmeticThreads = 128;

struct ArithmeticArgs {
  Address operands;  // [case][3]
  Address results;   // [function][case]
  int cases;
  int unused;
};
