#include "diagnosis/method_calls.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace troupe {
namespace {

constexpr std::size_t most_exceptions_kept = 64;  // For each method.

// It has made a collective while no method ran, so it works for none.
thread_local bool is_background_thread = false;

}  // namespace

std::int64_t MethodCalls::Mark::index_of(const Call& call) const {
  const auto found = serials.find(call.method);
  return call.serial - (found == serials.end() ? 0 : found->second);
}

MethodCalls::Id MethodCalls::begin(MethodId method_id, Id first_attempt) {
  ++event_count_;
  Method& method = methods_[method_id];
  const auto retried = std::ranges::find_if(method.raised, [&](const auto& each) {
    return each.second.id == first_attempt && !each.second.has_made_collective;
  });
  const bool is_retry = retried != method.raised.end();
  const Call call{method_id, is_retry ? retried->first : ++method.call_count};
  if (is_retry) method.raised.erase(retried);
  method.running[call.serial] = ++call_count_;
  running_[call_count_] = {call, std::this_thread::get_id()};
  return call_count_;
}

void MethodCalls::end(Id id) {
  ++event_count_;
  const Call call = running_.at(id).call;
  methods_[call.method].running.erase(call.serial);
  running_.erase(id);
}

void MethodCalls::end_with_exception(Id id, std::string description, bool names_collective,
                                     Time now) {
  const Running& ended = running_.at(id);
  Method& method = methods_[ended.call.method];
  std::map<std::int64_t, Raised>& raised = method.raised;
  raised[ended.call.serial] = {
      ended.call, std::move(description),    now,
      id,         ended.has_made_collective, names_collective && !method.has_made_collective};
  if (raised.size() > most_exceptions_kept) raised.erase(raised.begin());
  end(id);
}

// Of the latest method to be called, on this thread if any was, the call that has waited longest.
MethodCalls::Id MethodCalls::guess_caller() const {
  const auto own = std::find_if(running_.rbegin(), running_.rend(), [](const auto& each) {
    return each.second.thread == std::this_thread::get_id();
  });
  if (own == running_.rend() && (running_.empty() || is_background_thread)) return 0;
  const Call& latest = (own != running_.rend() ? own : running_.rbegin())->second.call;
  return methods_.at(latest.method).running.begin()->second;
}

std::optional<MethodCalls::Call> MethodCalls::attribute_collective(Id known) {
  is_background_thread |= running_.empty();
  const auto caller = running_.find(known != 0 ? known : guess_caller());
  if (caller == running_.end()) return std::nullopt;
  if (!std::exchange(caller->second.has_made_collective, true))
    methods_[caller->second.call.method].has_made_collective = true;
  return caller->second.call;
}

void MethodCalls::move_mark(Mark& mark, const std::optional<Call>& maker) const {
  if (is_current(mark, maker)) return;
  mark.maker = maker;
  mark.event_count = event_count_;
  for (const auto& [id, method] : methods_)
    mark.serials[id] =
        method.running.empty() ? method.call_count : method.running.begin()->first - 1;
  if (maker) mark.serials[maker->method] = maker->serial;
}

MethodCalls::Mark MethodCalls::mark_now() const {
  const auto caller = running_.find(guess_caller());
  Mark mark;
  move_mark(mark, caller == running_.end() ? std::nullopt : std::optional(caller->second.call));
  return mark;
}

std::vector<MethodCalls::Raised> MethodCalls::raised_since(
    const Mark& mark, const std::optional<Call>& current) const {
  std::vector<Raised> found;
  if (is_current(mark, current)) return found;
  for (const auto& [id, method] : methods_) {
    std::int64_t limit = std::numeric_limits<std::int64_t>::max();
    if (!method.running.empty()) limit = method.running.begin()->first;
    if (current && current->method == id) limit = current->serial;
    const auto after = method.raised.lower_bound(limit);
    if (after == method.raised.begin()) continue;
    const Raised& latest = std::prev(after)->second;
    if (mark.index_of(latest.call) > 0 || mark.maker == latest.call) found.push_back(latest);
  }
  return found;
}

}  // namespace troupe
