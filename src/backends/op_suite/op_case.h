#pragma once

// The op suite's harness: a small graph and its steps, run on any backend.

#include <deque>
#include <functional>
#include <string>

#include "backends/interface/backend.h"
#include "formats/random_weights.h"
#include "graph/builder.h"

namespace isobit::op_suite {

// The next `count` rows of a sequence.
struct Run {
  SequenceId sequence;
  int count;
  int wanted_every = 1;  // counting back from its last row
  bool long_rope = false;
};

struct OpCase {
  explicit OpCase(std::string case_name, uint64_t seed = 1)
      : name(std::move(case_name)), random(seed) {}

  Weight add_weight(TensorType type, int rows, int columns, std::vector<uint8_t> bytes);
  // `rows` has every step's rows, one step after another.
  Value add_input(int width, std::vector<float> rows);

  std::string name;
  Random random;  // draw from it in one argument of a call at most: compilers differ in their order
  GraphBuilder builder;
  Graph graph;
  FunctionOptions function;
  std::vector<std::vector<Run>> steps;
  std::vector<std::vector<float>> inputs;
  std::deque<std::vector<uint8_t>> weight_bytes;
};

// One step of each size, all in one sequence. Returns their total.
int set_steps(OpCase& op_case, std::initializer_list<int> sizes);

// The least that its steps need.
Limits limits_of(const OpCase& op_case);

// Every output of every wanted row of every step, in that nesting from the inside out.
std::vector<float> run_case(const Backend& backend, const OpCase& op_case);

// Empty if the bytes are equal, with all NaNs counting as one; else where they first differ.
std::string first_difference(const std::vector<float>& expected, const std::vector<float>& actual);

// Rows of `width`. Most are ordinary; the others hold outliers, ties, zeros, subnormals, huge
// values and, if asked, infinities and NaNs.
std::vector<float> awkward_rows(Random& random, int rows, int width, bool non_finite = true);

// ops/*/cases.cpp define these.
using CaseVisitor = std::function<void(OpCase&&)>;
void for_each_matmul_case(const CaseVisitor& visit);
void for_each_tall_matmul_case(const CaseVisitor& visit);
void for_each_long_matmul_case(const CaseVisitor& visit);
void for_each_long_sum_case(const CaseVisitor& visit);
void for_each_long_neighbour_case(const CaseVisitor& visit);  // among the long sums
void for_each_tall_long_sum_case(const CaseVisitor& visit);
void for_each_long_sum_expert_case(const CaseVisitor& visit);
void for_each_embed_case(const CaseVisitor& visit);
void for_each_embed_index_case(const CaseVisitor& visit);
void for_each_rope_case(const CaseVisitor& visit);
void for_each_row_op_case(const CaseVisitor& visit);
void for_each_expert_case(const CaseVisitor& visit);
void for_each_recurrent_case(const CaseVisitor& visit);
void for_each_attention_case(const CaseVisitor& visit);

}  // namespace isobit::op_suite
