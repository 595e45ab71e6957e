#include "text/token_list.h"

#include "base/fail.h"
#include "io/interruption.h"
#include "text/tokenizer.h"

namespace isobit {

void TokenList::begin_word(size_t bytes) const {
  if (ids.size() > most) throw TooManyTokens(most);
  if (bytes > kMaxWordBytes) {
    fail("the text has a word or run of ", bytes, " bytes, over the limit of ", kMaxWordBytes);
  }
  allow_interruption(bytes);
}

}  // namespace isobit
