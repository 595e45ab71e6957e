#include "gate/reply.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "base/fail.h"
#include "text/reply_stream.h"
#include "text/tokenizer.h"

namespace isobit::gate {
namespace {

[[noreturn]] void fail_on_text(const Reply& expected, const Reply& reply) {
  fail("the reply is ", quote(reply.text), ", not ", quote(expected.text));
}

bool same_start(const Reply& expected, const Reply& reply, size_t count,
                const Tokenizer& tokenizer) {
  if (expected.tokens.empty()) return reply.text == expected.text;
  count = std::min(count, expected.tokens.size());
  if (!reply.tokens.empty()) {
    return reply.tokens.size() >= count &&
           std::equal(expected.tokens.begin(), expected.tokens.begin() + count,
                      reply.tokens.begin());
  }
  ReplyStream stream(tokenizer, {}, false);
  std::string start;
  for (size_t i = 0; i < count; ++i) {
    if (std::ranges::count(tokenizer.end_tokens(), expected.tokens[i]) > 0) {
      return reply.text == expected.text;
    }
    start += stream.push(expected.tokens[i]);
  }
  return reply.text.starts_with(start);
}

}  // namespace

void require_same_bits(const Reply& expected, const Reply& reply) {
  for (size_t i = 0; i < std::min(expected.logprobs.size(), reply.logprobs.size()); ++i) {
    if (reply.logprobs[i] == expected.logprobs[i]) continue;
    fail("token ", i, " has the logprob ", std::setprecision(9), reply.logprobs[i], ", not ",
         expected.logprobs[i], reply.text == expected.text ? "" : ", and the text differs");
  }
  if (reply.text != expected.text) fail_on_text(expected, reply);
  if (!reply.digest.empty() && reply.digest != expected.digest) {
    fail("the logits' digest is ", reply.digest.substr(0, 12), ", not ",
         expected.digest.substr(0, 12));
  }
}

std::string require_close(const Reply& expected, const Reply& reply, const Tolerances& tolerances,
                          const Tokenizer& tokenizer) {
  const size_t count = tolerances.same_tokens;
  if (!same_start(expected, reply, count, tokenizer)) fail_on_text(expected, reply);
  const size_t compared = std::min({count, expected.logprobs.size(), reply.logprobs.size()});
  double widest = 0;
  for (size_t i = 0; i < compared; ++i) {
    const double gap = std::abs(reply.logprobs[i] - expected.logprobs[i]);
    if (std::isnan(gap) || gap > tolerances.logprob) {
      fail("token ", i, " has the logprob ", reply.logprobs[i], ", more than ", tolerances.logprob,
           " from ", expected.logprobs[i]);
    }
    widest = std::max(widest, gap);
  }
  return compared == 0 ? "no logprobs to compare"
                       : concat("logprobs within ", std::setprecision(2), widest);
}

}  // namespace isobit::gate
