// No outcome depends on what other replies have left in a grammar's cache.

#include "fixture.h"
#include "support/testing.h"

namespace isobit::test {
namespace {

// How many of `most` letters the grammar takes before it runs out of steps.
int letters_taken(Reply& reply, int most) {
  int count = 0;
  try {
    while (count < most && reply.take('x')) ++count;
  } catch (const OutOfSteps&) {
    // The count says so.
  }
  return count;
}

TEST(SharedMatcher, AReplyRunsOutOfStepsWhereItWouldAlone) {
  const Constraint constraint = {R"(root ::= (("x"{1,999}){1,999}){1,999})"};
  const auto grammar = GrammarCompiler(small_tokenizer()).compile(constraint.grammar);
  Reply first(grammar, constraint);
  Reply waiting(grammar, constraint);
  ASSERT_EQ(letters_taken(waiting, 3), 3);
  const int alone = letters_taken(first, 3000);
  ASSERT_GT(alone, 3);
  ASSERT_LT(alone, 3000);
  EXPECT_EQ(3 + letters_taken(waiting, 3000), alone);
}

TEST(SharedMatcher, AReplyGoesOnWhenOthersHaveSpentIt) {
  const Constraint constraint = {R"(root ::= "a" [bc]{2} "d")", "</think>"};
  const auto grammar = GrammarCompiler(small_tokenizer()).compile(constraint.grammar);
  Reply reply(grammar, constraint);
  for (const Token token : std::vector<Token>{'x', kThinkEnd, 'a', 'b'})
    ASSERT_TRUE(reply.take(token));
  const std::vector<Token> before = reply.allowed();
  grammar->shared_matcher()->allowance = 0;
  EXPECT_EQ(reply.allowed(), before);
  EXPECT_TRUE(reply.takes_all("cd"));
  EXPECT_GT(grammar->shared_matcher()->allowance, 0);
}

}  // namespace
}  // namespace isobit::test
