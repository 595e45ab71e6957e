#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "generation/text_generation.h"

namespace isobit {

// What a receipt says. Nothing in it has been recomputed.
struct Claim {
  TextRequest request;
  TextResult result;
  std::string weights;
  FunctionOptions function;
  std::string digest;
  std::string receipt_hash;
  bool hash_fits = false;  // whether receipt_hash is that of the other fields
};

struct Claims {
  std::string model;  // as a server's response names it, or empty
  std::vector<Claim> receipts;
};

// Reads a receipt, an array of them, or a response whose `receipt` is either. Throws, naming the
// field, at one that is malformed or that this version cannot recompute.
Claims read_receipts(std::string_view text, std::string_view name);

}  // namespace isobit
