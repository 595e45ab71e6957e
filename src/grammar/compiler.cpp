#include "grammar/compiler.h"

#include <algorithm>

#include "grammar/matcher.h"

namespace isobit {

std::shared_ptr<CompiledGrammar> GrammarCompiler::compile(const std::string& gbnf) {
  if (gbnf.empty()) return nullptr;
  std::unique_lock lock(mutex_);
  const auto known = std::ranges::find(recent_, gbnf, &decltype(recent_)::value_type::first);
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
    return known->second;
  }
  lock.unlock();

  Rules rules = parse_gbnf(gbnf, *tokenizer_);
  std::call_once(trie_built_, [&] { trie_ = std::make_shared<const TokenTrie>(*tokenizer_); });
  auto compiled = std::make_shared<CompiledGrammar>(std::move(rules), trie_);

  lock.lock();
  recent_.emplace_front(gbnf, compiled);
  if (recent_.size() > kCachedGrammars) recent_.pop_back();
  return compiled;
}

}  // namespace isobit
