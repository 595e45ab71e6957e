#include "jinja/globals.h"

#include <algorithm>
#include <iomanip>
#include <utility>

#include "base/fail.h"
#include "jinja/builtins.h"
#include "jinja/print.h"
#include "jinja/strings.h"
#include "jinja/template.h"

namespace isobit::jinja {
namespace {

constexpr size_t kMaxRange = 100'000;  // that of jinja2's sandbox
constexpr int64_t kMaxRefusalLength = 1000;

Value range(const Call& call) {
  const bool from_zero = call[1].is(Kind::none);
  const int64_t stop = call[from_zero ? 0 : 1].integer();
  const int64_t step = call.integer_or(2, 1);
  if (step == 0) fail("a range's step cannot be zero");
  const int64_t first = from_zero ? 0 : call[0].integer();
  // Unsigned, since the distance may not fit otherwise.
  const uint64_t distance = static_cast<uint64_t>(std::max(first, stop)) - std::min(first, stop);
  const uint64_t pace = step > 0 ? step : -static_cast<uint64_t>(step);
  const uint64_t count = (step > 0 ? first < stop : first > stop) ? (distance - 1) / pace + 1 : 0;
  if (count > kMaxRange) fail("a range is over the limit of ", kMaxRange, " items");
  return Value::range({first, step, static_cast<int64_t>(count)},
                      call[0].trusted() && call[2].trusted());
}

Dict make_dict(const Call& call) {
  const Items& sources = call.rest.positional;
  if (sources.size() > 1) fail("expected at most one dict or list of pairs");
  Dict dict;
  if (!sources.empty() && sources[0].is(Kind::dict)) {
    dict = sources[0].dict();
  } else if (!sources.empty()) {
    for (const Value& entry : to_items(sources[0])) {
      const Items pair = to_items(entry);
      if (pair.size() != 2) fail("expected a pair, got ", pair.size(), " items");
      dict.set(pair[0], pair[1]);
    }
  }
  for (const Dict::Entry& keyword : call.rest.keywords) dict.set(keyword.key, keyword.value);
  return dict;
}

Value joiner(const Call& call) {
  const Value separator = call.value_or(0, Value::literal(", "));
  return make_function(
      [separator, used = false](const Arguments&) mutable {
        return std::exchange(used, true) ? separator : Text();
      },
      separator.depth());
}

Value raise_exception(const Call& call) {
  const Value message = to_string(call[0]);
  // It may quote the request, and must stay one line.
  Text line;
  append_escaped(line, message.text().slice(0, message.text().offset_of(kMaxRefusalLength)),
                 [](char32_t c) { return std::string(is_printable(c) ? "" : " "); });
  throw Refusal(std::string(line.bytes()));
}

// Python's strftime, in English and without a time zone.
Text format_time(const Text& format, const std::tm& time) {
  const std::string_view bytes = format.bytes();
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  Text out;
  size_t copied = 0;
  for (size_t at = 0; (at = find(bytes, "%", copied)) != kNotFound;) {
    spend(16);
    out.append(format, copied, at);
    const bool unpadded = bytes.substr(at + 1, 1) == "-";
    copied = at + (unpadded ? 3 : 2);
    const std::string_view known = unpadded ? "dHIjmMS" : "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%";
    if (copied > bytes.size() || known.find(bytes[copied - 1]) == kNotFound) {
      fail("the date format ", quote(bytes), " is not supported");
    }
    const std::string code{'%', bytes[copied - 1]};
    if (code == "%z" || code == "%Z") continue;
    stream.str("");
    stream << std::put_time(&time, code.c_str());
    out.append(unpadded ? std::to_string(std::stoi(stream.str())) : stream.str(),
               format.slice(at, copied).wholly_trusted());
  }
  out.append(format, copied, format.size());
  return out;
}

}  // namespace

Dict make_globals(Namespaces& namespaces, const std::tm& now) {
  Dict globals;
  const auto define = [&](std::string_view name, std::string_view parameters,
                          const std::function<Value(const Call&)>& run) {
    globals.set(Value::literal(name), make_function([=](const Arguments& arguments) {
                  return run(Call(name, parameters, {}, arguments));
                }));
  };
  define("range", "start stop? step?", range);
  define("dict", "*", make_dict);
  define("joiner", "sep?", joiner);
  define("raise_exception", "message", raise_exception);
  define("namespace", "*", [&](const Call& call) { return namespaces.make(make_dict(call)); });
  define("strftime_now", "format",
         [now](const Call& call) { return format_time(call[0].text(), now); });
  return globals;
}

}  // namespace isobit::jinja
