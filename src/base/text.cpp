#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>
#include <map>

namespace troupe {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(letter & 0xff));
  return lower;
}

std::string printable(std::string_view text) {
  constexpr std::size_t most_bytes = 300;
  std::string shown(text.substr(0, most_bytes));
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return text.size() > most_bytes ? shown + "..." : shown;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find_first_of(separators));
    if (!piece.empty()) pieces.emplace_back(piece);
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
  }
  return pieces;
}

std::optional<int> to_whole_number(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0) return std::nullopt;
  return number;
}

std::optional<std::size_t> to_byte_count(std::string_view text) {
  const std::map<std::string, int> shifts{{"", 0},   {"k", 10},   {"kib", 10}, {"m", 20},
                                          {"g", 30}, {"mib", 20}, {"gib", 30}};
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const auto shift = shifts.find(lower_case(trimmed({end, text.end()})));
  if (error != std::errc() || shift == shifts.end() ||
      value > std::numeric_limits<std::size_t>::max() >> shift->second)
    return std::nullopt;
  return value << shift->second;
}

}  // namespace troupe
