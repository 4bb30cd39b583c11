#include "launcher/option_values.h"

#include <charconv>
#include <span>

namespace troupe::launcher {

int read_count(std::string_view text, std::string_view what) {
  const int count = to_whole_number(trimmed(text)).value_or(0);
  if (count < 1 || count > Job::most_ranks) {
    fail(ErrorClass::argument, "the number of {} is \"{}\", but must be from 1 to {}", what,
         printable(text), Job::most_ranks);
  }
  return count;
}

double read_amount(std::string_view text, std::string_view option) {
  double amount = -1;
  const char* end = std::from_chars(text.begin(), text.end(), amount).ptr;
  const bool is_amount = end == text.end() && amount >= 0;  // Which NaN is not.
  if (!is_amount)
    fail(ErrorClass::argument, "{} is \"{}\", but must be a number, 0 or more", option, text);
  return amount;
}

void read_mapping(const std::string& text, Mapping& mapping, Binding& binding) {
  const std::vector<std::string> words =
      split(lower_case(text.starts_with(':') ? "slot" + text : text), ":,");
  auto word = words.begin();
  const auto next = [&] { return word == words.end() ? std::string() : *word++; };
  const std::string how = next();
  using Part = std::optional<Unit>;
  Density turn{1, choose<Part>("--map-by", how,
                               {{"slot", {}},
                                {"core", {}},
                                {"numa", Unit::memory},
                                {"socket", Unit::package},
                                {"package", Unit::package},
                                {"node", {}},
                                {"ppr", {}}})};
  if (how == "ppr") {
    turn = mapping.program_requests.back().density = {
        read_count(next(), "ranks in --map-by ppr"), choose<Part>("the end of --map-by ppr", next(),
                                                                  {{"node", {}},
                                                                   {"socket", Unit::package},
                                                                   {"package", Unit::package},
                                                                   {"numa", Unit::memory},
                                                                   {"core", Unit::core}})};
  }
  if (turn.per > Unit::core)
    std::tie(binding.ranks_per_region, binding.region) = std::pair(turn.ranks, *turn.per);
  if (how == "core") binding.cores_each = 1;
  mapping.alternates_hosts = how == "node";
  for (const std::string& modifier : std::span(word, words.end())) {
    if (modifier.starts_with("pe=")) {
      binding.cores_each = mapping.cores_per_rank = read_count(modifier.substr(3), "cores in PE=");
    } else if (modifier != "oversubscribe") {
      fail(ErrorClass::argument,
           "--map-by {} may end with PE=CORES or OVERSUBSCRIBE, but not \"{}\"", text, modifier);
    }
  }
}

void read_binding(std::string_view text, Binding& binding) {
  if (constexpr std::string_view always = ":overload-allowed"; text.ends_with(always))
    text.remove_suffix(always.size());
  binding.unit = choose<std::optional<Unit>>("--bind-to", text,
                                             {{"none", std::nullopt},
                                              {"hwthread", Unit::cpu},
                                              {"core", Unit::core},
                                              {"l3cache", Unit::cache},
                                              {"numa", Unit::memory},
                                              {"socket", Unit::package},
                                              {"package", Unit::package}});
  binding.is_off = !binding.unit;
}

}  // namespace troupe::launcher
