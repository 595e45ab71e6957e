#pragma once

#include "chat/reply_reader.h"
#include "grammar/constraint.h"

namespace isobit::chat {

enum class ToolChoice : uint8_t { no_tools, none, automatic, required };

// What a request asks of the answer's form. At most one is given.
struct AnswerForm {
  const Json* schema = nullptr;
  std::string grammar;
};

// The reasoning is always left free. Throws if a schema that must be enforced cannot be.
Constraint reply_constraint(const Dialect& dialect, const ReplyRules& rules, ToolChoice choice,
                            const AnswerForm& form);

}  // namespace isobit::chat
