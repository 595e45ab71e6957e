const int kMapThreads = 256;

const int kCopyMap = 0;
const int kSelectMap = 1;
const int kAddMap = 2;
const int kScaleMap = 3;
const int kColumnsMap = 4;
const int kActivateMap = 5;
const int kMixMap = 6;

struct MapShaderArgs {
  StepRows rows;
  Address a;
  Address b;  // the second input, the gain or the routes; may be null
  OutputArgs to;
  Address places;  // this and the next two are MapOutput's
  int pairs_per_row;
  int pair_length;
  int a_width;
  int b_width;  // of a gain
  int width;
  int first;  // this and the next two are Columns'
  int count;
  int period;
  int chosen;
  float limit;
};
