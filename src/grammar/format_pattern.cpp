#include "grammar/pattern.h"

namespace isobit {

std::string format_pattern(std::string_view format) {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string date =
      R"(((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8]))"
      R"(|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(\d\d)" +
      by_four + "|" + by_four + "00)-02-29)";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
  const std::string hours = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string host = R"([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*)";
  const std::string escaped = R"([\w.~!$&'()*+,;=-]|%[0-9a-fA-F]{2})";
  const std::string segment = "(" + escaped + "|[:@])";
  const std::string query = "(\\?(" + segment + "|[/?])*)?(#(" + segment + "|[/?])*)?";
  const std::string uri = R"([a-zA-Z][a-zA-Z0-9+.-]*:(//[\w.~-]*(:\d{1,5})?|/?)" + segment +
                          "+)(/" + segment + "*)*" + query;
  const std::string hex = "[0-9a-fA-F]";
  const std::string group = hex + "{1,4}";
  std::string ipv6 = "(" + group + ":){7}(" + group + "|:)|::|:(:" + group + "){1,7}";
  for (int before = 1; before < 7; ++before) {
    ipv6 += concat("|(", group, ":){", before, "}(:|(:", group, "){1,", 7 - before, "})");
  }
  const std::map<std::string_view, std::string> patterns = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration",
       R"(P((\d+D|\d+M(\d+D)?|\d+Y(\d+M(\d+D)?)?)()" + hours + ")?|" + hours + R"(|\d+W))"},
      {"email", R"([\w+'-]+(\.[\w+'-]+)*@()" + host + R"(\.)+[a-zA-Z]{2,})"},
      {"hostname", "(?=.{1,63}$)" + host + "(\\." + host + ")*"},
      {"ipv4", octet + "(\\." + octet + "){3}"},
      {"ipv6", "(" + ipv6 + ")"},
      {"uri", uri},
      {"uuid", hex + "{8}(-" + hex + "{4}){3}-" + hex + "{12}"},
  };
  const auto known = patterns.find(format);
  return known == patterns.end() ? "" : "^" + known->second + "$";
}

}  // namespace isobit
