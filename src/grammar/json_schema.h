#pragma once

// JSON Schema as GBNF. Every text that the result matches is a valid instance; docs/grammars.md
// says which valid instances it leaves out. A keyword that cannot be enforced is an error that
// names it and its path.

#include <string>

#include "grammar/builder.h"
#include "io/json_fwd.h"

namespace isobit {

// Adds the rules for one instance, with no whitespace around it, and returns the name of the first.
// Each "$ref" is looked up in `document`, of which `schema` is the whole or a part.
std::string add_json_schema(GrammarBuilder& builder, const Json& schema, const Json& document);
std::string add_json_schema(GrammarBuilder& builder, const Json& schema);

// The name of a rule for the bounded, optional whitespace that may stand between JSON's tokens.
std::string add_json_space(GrammarBuilder& builder);

// Whole grammars.
std::string json_schema_grammar(const Json& schema);
std::string json_object_grammar();

}  // namespace isobit
