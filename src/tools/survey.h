// The schedule and the statistics of troupe-info --check.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace troupe::tools {

// A round robin: every two nodes meet in exactly one round, so that all can be measured at once.
constexpr int round_count(int nodes) { return nodes - 1 + nodes % 2; }

// Nothing if the node sits this round out.
constexpr std::optional<int> partner_of(int node, int round, int nodes) {
  // The others pair off around a circle. The one opposite itself meets the node left out of it.
  const int circle = round_count(nodes);
  int partner = (2 * round + circle - node) % circle;
  if (partner == node) partner = circle;
  if (node == circle) partner = round;
  return partner < nodes ? std::optional(partner) : std::nullopt;
}

struct Pair {
  std::string first;
  std::string second;
  std::string route;
  double microseconds = 0;
  double megabytes_per_second = 0;

  auto fields() { return std::tie(first, second, route, microseconds, megabytes_per_second); }
};

// The median of each figure, and the commonest route.
inline Pair typical_of(std::vector<Pair> pairs) {
  const auto median = [&](double Pair::* figure, std::size_t position) {
    std::ranges::sort(pairs, {}, figure);
    return pairs[position].*figure;
  };
  std::map<std::string, int> routes;
  for (const Pair& pair : pairs) ++routes[pair.route];
  // Of two in the middle, the better.
  return {.route =
              std::ranges::max_element(routes, {}, [](auto& route) { return route.second; })->first,
          .microseconds = median(&Pair::microseconds, (pairs.size() - 1) / 2),
          .megabytes_per_second = median(&Pair::megabytes_per_second, pairs.size() / 2)};
}

// The ways in which a pair of nodes is worse than the typical pair.
inline std::vector<std::string> oddities_of(const Pair& pair, const Pair& typical) {
  std::vector<std::string> oddities;
  if (pair.microseconds > 2 * typical.microseconds) oddities.emplace_back("high latency");
  if (pair.megabytes_per_second < typical.megabytes_per_second / 2)
    oddities.emplace_back("low bandwidth");
  if (pair.route != typical.route) oddities.emplace_back("another route");
  return oddities;
}

}  // namespace troupe::tools
