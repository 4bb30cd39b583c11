#include "base/size_ranges.h"

#include <fmt/format.h>

namespace troupe {

std::string size_in_words(std::size_t bytes) {
  if (bytes % (1 << 20) == 0) return fmt::format("{} MiB", bytes >> 20);
  return bytes % 1024 == 0 ? fmt::format("{} KiB", bytes >> 10) : fmt::format("{} bytes", bytes);
}

std::string choices_by_size(std::size_t least,
                            const std::function<std::string_view(std::size_t bytes)>& choose) {
  constexpr std::size_t largest_probe = std::size_t{1} << 30;
  std::string_view current = choose(least);
  std::string text(current);
  std::size_t low = least;  // The largest size that is known to give `current`.
  for (std::size_t probe = least + 1; probe <= largest_probe; low = probe, probe *= 2) {
    while (choose(probe) != current) {
      std::size_t high = probe;
      while (high - low > 1) {
        const std::size_t middle = low + (high - low) / 2;
        (choose(middle) == current ? low : high) = middle;
      }
      current = choose(high);
      const bool is_low_rounder = low % 1024 == 0;
      text += fmt::format("; {} {}, {}", is_low_rounder ? "above" : "from",
                          size_in_words(is_low_rounder ? low : high), current);
      low = high;
    }
  }
  return text;
}

}  // namespace troupe
