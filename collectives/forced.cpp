#include "collectives/forced.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace troupe::collectives {
namespace {

bool can_run(Algorithm algorithm, const Situation& situation) {
  using enum Algorithm;
  if (situation.is_inter || (situation.is_pairwise && algorithm != direct && algorithm != shared))
    return false;
  switch (algorithm) {
    case shared:
    case sliced:
      return rules::suits_area(situation);
    case hierarchical:
      return situation.hierarchy.has_value() && !situation.needs_rank_order;
    case lanes:
      return rules::suits_lanes(situation);
    case node_pairs:
      return situation.hierarchy && situation.spans_nodes;
    case doubling:
      return is_reduction(situation.collective) ||
             std::has_single_bit(static_cast<unsigned>(situation.ranks));
    case ring:
      return !situation.needs_rank_order || !is_reduction(situation.collective);
    default:
      return true;
  }
}

// The one of the first `count` values that is `allowed` and has that key.
template <typename Value>
Value find_by_key(std::string_view rule, std::string_view key, std::string_view noun,
                  std::size_t count, const auto& key_if_allowed) {
  std::vector<std::string> keys;
  for (std::size_t index = 0; index < count; ++index) {
    const std::string each(key_if_allowed(static_cast<Value>(index)));
    if (each.empty()) continue;
    if (each == key) return static_cast<Value>(index);
    keys.push_back(each);
  }
  fail(ErrorClass::argument, R"(TROUPE_ALGORITHMS has "{}", but "{}" is not {}; use one of {})",
       printable(rule), printable(key), noun, fmt::join(keys, ", "));
}

// Removes the end of `text`, from `mark` on, and returns what followed the mark.
std::optional<std::string_view> cut_from(std::string_view& text, char mark) {
  const std::size_t place = text.find(mark);
  if (place == std::string_view::npos) return std::nullopt;
  const std::string_view rest = trimmed(text.substr(place + 1));
  text = trimmed(text.substr(0, place));
  return rest;
}

}  // namespace

std::string key_of(Collective collective) {
  if (collective == Collective::broadcast) return "bcast";
  if (collective == Collective::reduce_scatter) return "reduce_scatter";
  return collective == Collective::exclusive_scan ? "exscan" : std::string(name_of(collective));
}

bool can_force(Algorithm algorithm, Collective collective) {
  return std::ranges::count(facts_of(algorithm).collectives, collective) > 0;
}

ForcedAlgorithms::ForcedAlgorithms(std::string_view text) {
  for (const std::string& rule : split(lower_case(text), ",;\n")) {
    if (!trimmed(rule).empty()) rules_.push_back(parse(trimmed(rule)));
  }
}

ForcedAlgorithms::Rule ForcedAlgorithms::parse(std::string_view text) {
  const auto require = [text](bool condition, std::string_view advice) {
    if (!condition)
      fail(ErrorClass::argument, R"(TROUPE_ALGORITHMS has "{}", but {})", printable(text), advice);
  };
  std::string_view call = text;
  const std::optional algorithm = cut_from(call, '=');
  const std::optional scope = cut_from(call, '@');
  std::optional least = cut_from(call, ':');
  require(algorithm.has_value(),
          "a rule must name a call and an algorithm, as in allreduce:1M-=ring");

  Rule rule;
  rule.collective = find_by_key<Collective>(
      text, call, "a call", collective_count,
      [](Collective each) { return each == Collective::neighborhood ? "" : key_of(each); });
  rule.algorithm = find_by_key<Algorithm>(
      text, *algorithm, fmt::format("an algorithm for {}", call), algorithm_count,
      [&](Algorithm each) { return can_force(each, rule.collective) ? facts_of(each).key : ""; });
  if (scope) {
    require(scope == "node" || scope == "network", "after @ must come node or network");
    rule.spans_nodes = scope == "network";
  }
  if (least) {
    const std::optional most = cut_from(*least, '-');
    const auto read = [&](std::string_view size, std::size_t& bytes) {
      const std::optional<std::size_t> read = size.empty() ? bytes : to_byte_count(size);
      bytes = read.value_or(0);
      return read.has_value();
    };
    require(most && read(*least, rule.least) && read(*most, rule.most) && rule.least <= rule.most,
            "the sizes must be a range from smaller to larger, such as 4K-1M, -4K or 1M-");
  }
  return rule;
}

std::optional<Algorithm> ForcedAlgorithms::find(const Situation& situation) const {
  for (const Rule& rule : rules_) {
    // The ranks of a pairwise call share no size, so only a rule for all sizes covers it.
    const bool has_size = situation.is_pairwise
                              ? rule.least == Rule().least && rule.most == Rule().most
                              : rule.least <= situation.bytes && situation.bytes <= rule.most;
    if (rule.collective == situation.collective && has_size &&
        rule.spans_nodes.value_or(situation.spans_nodes) == situation.spans_nodes &&
        can_run(rule.algorithm, situation))
      return rule.algorithm;
  }
  return std::nullopt;
}

bool ForcedAlgorithms::needs_areas() const {
  return std::ranges::any_of(rules_, [](const Rule& rule) { return uses_area(rule.algorithm); });
}

}  // namespace troupe::collectives
