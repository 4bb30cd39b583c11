#include "engine/collective_history.h"

#include <fmt/format.h>

namespace troupe {
namespace {

constexpr std::size_t most_entries = 256;

// Tags have 31 bits, and wrap.
bool is_before(std::int32_t tag, std::int32_t other) {
  const std::uint32_t lead = static_cast<std::uint32_t>(tag) - static_cast<std::uint32_t>(other);
  return static_cast<std::int32_t>(lead << 1) < 0;
}

}  // namespace

CallArguments CollectiveHistory::Entry::arguments() const {
  if (signature == refusal_signature) return {.call = std::string(call), .exception = data};
  return {std::string(call.substr(0, call.size() - (call.ends_with("_c") ? 2 : 0))),
          data.empty() ? describe_data(bytes, type_in(signature), element) : data,
          std::string(operation), root ? fmt::format("root {}", *root) : ""};
}

void CollectiveHistory::add(Series& series, Signature signature, Entry&& entry) {
  entry.signature = series.signature = signature;
  entry.first_tag = series.last_tag;
  if (series.count < most_entries) series.entries.emplace_back();
  series.entries[series.count++ % most_entries] = std::move(entry);
}

bool CollectiveHistory::has_ended(std::int32_t tag) const {
  return tag % 2 == 0 && is_before(tag, series_[0].last_tag);
}

bool CollectiveHistory::is_postponed(std::int32_t tag) const {
  return !unmatched_refusals.empty() && is_before(unmatched_refusals.front(), tag);
}

const CollectiveHistory::Entry* CollectiveHistory::find(std::int32_t tag) const {
  const Series& series = series_[static_cast<std::size_t>(tag & 1)];
  if (is_before(series.last_tag, tag)) return nullptr;
  for (std::size_t age = 1; age <= series.entries.size(); ++age) {
    const Entry& entry = series.entries[(series.count - age) % most_entries];
    if (is_before(tag, entry.first_tag)) continue;
    // A refusal is never postponed, so another member may dispute it at any time.
    return entry.signature == refusal_signature || !is_postponed(tag) ? &entry : nullptr;
  }
  return nullptr;
}

}  // namespace troupe
