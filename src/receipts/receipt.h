#pragma once

// What a reply was computed from, and hashes of its logits. docs/receipts.md has the format.

#include <cstdint>
#include <span>
#include <string>

#include "generation/text_generation.h"
#include "io/json_fwd.h"
#include "receipts/text_identity.h"

namespace isobit {

// Each function option's name and value, as on the command line.
std::vector<std::pair<std::string, std::string>> function_settings(const FunctionOptions& function);
// Those of them that are not left to their defaults.
std::vector<std::pair<std::string, std::string>> given_settings(const FunctionOptions& function);
// Those that are not the default, such as " --act int16".
std::string changed_settings(const FunctionOptions& function);

inline constexpr int kReceiptVersion = 2;

// Names the function from tokens to logits: equal fingerprints promise equal bits.
Json logits_fingerprint(const std::string& weights_hash, const EngineInfo& engine);
// Names that from messages to a reply. In version 1, the above was all of it.
Json make_fingerprint(const std::string& weights_hash, const EngineInfo& engine,
                      const TextIdentity& text = {});
// "fp_" and 16 hexadecimal digits of its hash.
std::string fingerprint_id(const Json& fingerprint);

// 16 hexadecimal digits.
std::string row_hash_text(uint64_t hash);

// SHA-256 of the row hashes, each as 8 little-endian bytes. A scored prompt's come first.
std::string digest(std::span<const uint64_t> row_hashes,
                   std::span<const uint64_t> prompt_row_hashes = {});

Json make_receipt(const Json& fingerprint, const TextRequest& request, const TextResult& result,
                  double load_s, std::span<const uint64_t> prompt_row_hashes = {});

// Covers every field but `timings` and `receipt_hash`, whatever the order of the keys.
std::string receipt_hash(nlohmann::json sorted);

}  // namespace isobit
