#include "gate/texts.h"

#include <algorithm>
#include <random>

#include "base/fail.h"
#include "io/sha256.h"
#include "io/text_file.h"
#include "text/tokenizer.h"

namespace isobit::gate {
namespace {

constexpr int kChunkTokens = 512;
constexpr int kChunks = 8;
// No vocabulary needs more for this prose.
constexpr size_t kBytesPerToken = 8;

constexpr std::array kPeople = {"The baker",   "A tired sailor", "Our neighbour",  "The engineer",
                                "One student", "The old judge",  "A young doctor", "The gardener"};
constexpr std::array kDeeds = {"repaired", "painted", "carried",  "measured",
                               "sold",     "found",   "borrowed", "described"};
constexpr std::array kThings = {"a wooden boat",  "the kitchen table", "three copper kettles",
                                "a broken clock", "the north gate",    "some heavy books",
                                "a small piano",  "the last map"};
constexpr std::array kOccasions = {"before the rain began",       "on a cold morning in March",
                                   "while the town was asleep",   "for the second time that week",
                                   "because nobody else would",   "after a long argument",
                                   "with help from two children", "and then walked home"};

std::string make_prose(size_t bytes, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string text;
  while (text.size() < bytes) {
    for (const auto* words : {&kPeople, &kDeeds, &kThings, &kOccasions}) {
      text += (*words)[random() % words->size()];
      text += words != &kOccasions ? " " : random() % 5 == 0 ? ".\n" : ". ";
    }
  }
  return text;
}

Bytes bytes_of(const std::vector<Token>& tokens) {
  return {reinterpret_cast<const uint8_t*>(tokens.data()), tokens.size() * sizeof(Token)};
}

}  // namespace

Texts::Texts(const Tokenizer& tokenizer, int trained_context, const ModelOptions& options)
    : tokenizer_(&tokenizer) {
  const std::string shared = prose(150, 1).text + "\nThe key is red. The door is green.\n";
  answers = {
      {"fact", prompt("The capital of Japan is Tokyo. The capital of France is"), "Paris", true},
      {"product", prompt("2 x 3 = 6\n4 x 5 = 20\n7 x 8 ="), "56"},
      {"function", prompt("def add(a, b):\n    \"\"\"Returns the sum.\"\"\"\n    return"), "a + b"},
      {"prefix 1", prompt(shared + "The colour of the key is"), "red", true},
      {"prefix 2", prompt(shared + "The colour of the door is"), "green", true}};
  // On both sides of a page of keys, and past a chunk.
  for (const int length : {31, 128, 129, 513}) {
    answers.push_back({concat("length ", length), prose(length, length)});
  }
  constexpr int kShortNeedle = 1200;
  const int room = trained_context - 2 * kReplyTokens;
  needles = {needle(std::min(kShortNeedle, room))};
  needles[0].in_short_form = true;
  if (room > kShortNeedle) needles.push_back(needle(std::min(7000, room)));

  const bool is_built_in = options.kld_text.empty();
  const std::string text = is_built_in ? make_prose(kChunks * kChunkTokens * kBytesPerToken, 2)
                                       : read_text_file(options.kld_text);
  chunks = with_context(is_built_in ? "the built-in text" : options.kld_text.string(), [&] {
    return cut_into_chunks(tokenizer, text, std::min(kChunkTokens, trained_context), kChunks);
  });
  chunks_hash = Sha256().add(bytes_of(chunks.tokens)).finish();
  if (options.short_form) chunks.tokens.resize(chunks.length);

  Sha256 hash;
  for (std::vector<Question>* questions : {&answers, &needles}) {
    for (const Question& question : *questions) {
      hash.add(concat(question.name, question.prompt.text, question.answer, kReplyTokens));
      hash.add(bytes_of(question.prompt.tokens));
    }
    std::erase_if(*questions, [&](const Question& question) {
      return options.short_form && !question.in_short_form;
    });
  }
  prompts_hash = hash.finish();
}

Prompt Texts::prompt(std::string text) const {
  std::vector<Token> tokens = tokenizer_->with_bos(tokenizer_->encode(text));
  return {std::move(text), std::move(tokens)};
}

Prompt Texts::fit(const std::string& body, const std::string& tail, int length) const {
  size_t fits = 0;
  for (size_t too_long = body.size() + 1; fits + 1 < too_long;) {
    const size_t middle = (fits + too_long) / 2;
    const bool is_short = std::ssize(prompt(body.substr(0, middle) + tail).tokens) <= length;
    (is_short ? fits : too_long) = middle;
  }
  return prompt(body.substr(0, fits) + tail);
}

Prompt Texts::prose(int length, uint64_t seed, const std::string& tail) const {
  return fit(make_prose(length * kBytesPerToken, seed), tail, length);
}

Prompt Texts::endless(int length, uint64_t seed) const {
  return prose(length, seed, "\n1, 2, 3, 4, 5,");
}

Question Texts::needle(int length) const {
  const std::string code = "48213";
  const std::string fact = "\nThe secret code of the lighthouse is " + code + ".\n";
  // Keys past the first 1,024 are summed apart, so even the short needle lies among them.
  const std::string before = prose(std::max(length * 5 / 8, std::min(1040, length - 120)), 3).text;
  return {concat(length, " tokens"),
          fit(before + fact + make_prose(length * kBytesPerToken, 4),
              "\nThe secret code of the lighthouse is", length),
          code};
}

}  // namespace isobit::gate
