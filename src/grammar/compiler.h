#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace isobit {

class CompiledGrammar;
class Tokenizer;
class TokenTrie;

// Compiles GBNF for one tokenizer, which must outlive it and its results. It keeps the latest few
// grammars, with the masks that replies have worked out. Any number of threads may use it at once.
class GrammarCompiler {
 public:
  // Costs nothing until the first grammar.
  explicit GrammarCompiler(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  // Null if `gbnf` is empty. Throws, naming the line and the cause, if it is not a grammar.
  std::shared_ptr<CompiledGrammar> compile(const std::string& gbnf);

 private:
  const Tokenizer* tokenizer_;
  std::once_flag trie_built_;
  std::shared_ptr<const TokenTrie> trie_;
  std::mutex mutex_;
  std::list<std::pair<std::string, std::shared_ptr<CompiledGrammar>>> recent_;  // the latest first
};

}  // namespace isobit
