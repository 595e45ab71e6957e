#pragma once

// From a line of OpenAI's batch format to its row, as docs/batch.md describes them. `setup` is a
// hash of the model and of every option that rows depend on.

#include <string>
#include <string_view>

#include "batch/lines.h"
#include "serving/cancellation.h"

namespace isobit::serving {
class Pool;
}

namespace isobit::batch {

inline constexpr size_t kSetupDigits = 16;

// What the line's row starts with: its id.
std::string row_start(const std::string& setup, const Line& line);

// Why `row`, which may be cut short, is not the one that has this `start`. Empty if it may be.
std::string_view why_not(std::string_view row, std::string_view start);
bool is_whole(std::string_view row);
// A whole row's error message. Empty if it has none.
std::string error_in(std::string_view row);

// The row that the pool's served model gives, with no newline. Throws only for what another
// attempt might not meet, such as a device's failure, since no row may depend on that.
std::string answer(const std::string& setup, const Line& line, serving::Pool& pool,
                   const serving::Cancellation& stop);

}  // namespace isobit::batch
