#pragma once

#include <string>
#include <vector>

#include "gguf/writer.h"
#include "store/source_files.h"

namespace isobit::store {

// The values are both GGUF's and SentencePiece's.
enum class PieceType : int32_t { normal = 1, unknown, control, user_defined, unused, byte };

struct Piece {
  std::string text;  // empty where no token has this id
  float score = 0;
  PieceType type = PieceType::normal;
  // Whether it swallows the white space on that side.
  bool strips_left = false;
  bool strips_right = false;
};

// A tokenizer before its added tokens.
struct BaseVocabulary {
  std::vector<Piece> pieces;
  bool byte_level = false;
  std::string pre_tokenizer = "default";
  std::vector<std::string> merges;  // if byte-level
  bool add_space_prefix = false;    // if not
};

// Reads tokenizer.model.
BaseVocabulary read_sentencepiece(std::string_view model);

// Whether tokenizer.json describes a byte-level tokenizer.
bool is_byte_level(const Field& tokenizer);
// Reads a BPE tokenizer.json, byte-level or with byte fallback.
BaseVocabulary read_tokenizer_json(const Field& tokenizer);
// The steps of a stage of tokenizer.json: those under `list_key` of a Sequence, or else itself.
std::vector<Field> steps_of(const Field& stage, std::string_view list_key);

// Sets the tokenizer.* keys, for a model whose embedding has `size` rows.
void write_vocabulary(const SourceFiles& files, int64_t size, gguf::Writer& writer);

}  // namespace isobit::store
