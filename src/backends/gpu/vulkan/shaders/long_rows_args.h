// What a row is made from.
const int kCopiedRow = 0;
const int kActivatedRow = 1;
const int kNormalizedRow = 2;
const int kMixedRow = 3;  // and then added and normalized

struct LongLines {
  Address codes;
  Address scales;
  int lines;
  int steps;
  uint32_t signs[4];  // of the rotation
};

struct QuantizeLongArgs {
  StepRows rows;
  LongLines to;
  Address places;  // null: a row goes to its own number
  Address a;
  Address b;
  Address floats;  // if not null, it gets the row too
  Address sum;
  Address gain;
  Address routes;
  Address mixed;
  int copies;
  int pieces;
  int width;  // of a piece
  int chosen;
  float limit;
  float epsilon;
};

struct EmbedLongArgs {
  StepRows rows;
  LongLines table;
  Address to;
  int width;
  int by_position;
  int by_segment;
  int unused;
};
