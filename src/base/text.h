// Reading what people and other programs write.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

// Includes the carriage return of a file saved on Windows.
inline constexpr std::string_view white_space = " \t\r\n";

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

// Fit to quote in one line: control characters become "?", and a long text is cut short.
std::string printable(std::string_view text);

// The pieces between any of `separators`, leaving out empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);

// Nothing, unless all of the text is a decimal number from 0 to the largest int.
std::optional<int> to_whole_number(std::string_view text);
// The same for a size, which may end in K, M or G.
std::optional<std::size_t> to_byte_count(std::string_view text);

}  // namespace troupe
