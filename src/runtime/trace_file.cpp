#include "runtime/trace_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/system.h"

namespace troupe {
namespace {

constexpr std::size_t most_calls_in_summary = 10;
// Rank 0's first call begins this far into the timeline, as others may have begun before it.
constexpr std::int64_t lead_in = 1'000'000'000;

std::string describe_paths(std::uint8_t routes) {
  std::vector<std::string_view> names;
  for (int bit = 1; const char* name : {"a local copy", "shared memory", "the network", "NCCL"}) {
    if ((routes & std::exchange(bit, 2 * bit)) != 0) names.emplace_back(name);
  }
  return fmt::format("{}", fmt::join(names, " and "));
}

double seconds(std::int64_t nanoseconds) { return 1e-9 * static_cast<double>(nanoseconds); }

}  // namespace

Trace Trace::take_from(Tracer& tracer, WorldNumber world) {
  Trace trace{host_name(),
              {tracer.calls.begin(), tracer.calls.end()},
              tracer.totals,
              std::exchange(tracer.events, {})};
  std::ranges::fill(tracer.totals, Tracer::Total());
  std::erase_if(trace.host, [](char letter) {
    return letter < ' ' || letter > '~' || letter == '"' || letter == '\\';
  });
  for (const auto& [member, time] : std::exchange(tracer.waits, {})) {
    if (member.first == world) trace.waits[member.second] = time;
  }
  return trace;
}

TraceFile::TraceFile(const std::string& path) : path_(path), file_(path) {
  file_ << R"({"displayTimeUnit":"ns","traceEvents":[)" << std::flush;
  check();
}

void TraceFile::check() const {
  if (!file_) fail_system_call(fmt::format("write \"{}\", which TROUPE_TRACE names", path_));
}

void TraceFile::add(int rank, const Trace& trace) {
  file_ << fmt::format(
      R"({}{{"name":"process_name","ph":"M","pid":{},"args":{{"name":"rank {} on {}"}}}})",
      rank_count_++ == 0 ? "\n" : ",\n", rank, rank, trace.host);
  for (const Tracer::Event& event : trace.events) {
    if (!origin_) origin_ = event.start - lead_in;
    std::string details = fmt::format(R"("calls":{})", event.count);
    if (event.paths != 0)
      details = fmt::format(R"("route":"{}","bytes":{})", describe_paths(event.paths), event.bytes);
    if (event.peer >= 0) details += fmt::format(R"(,"peer":{})", event.peer);
    file_
        << ",\n"
        << fmt::format(
               R"({{"name":"{}","ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{{}}}}})",
               trace.calls.at(event.call), rank, event.thread,
               1e6 * seconds(std::max<std::int64_t>(event.start - *origin_, 0)),
               1e6 * seconds(event.end - event.start), details);
  }
  is_cut_short_ |= trace.events.size() == Tracer::most_events;
  for (std::size_t call = 0; call < trace.calls.size(); ++call) {
    totals_[trace.calls[call]].count += trace.totals.at(call).count;
    totals_[trace.calls[call]].time += trace.totals.at(call).time;
  }
  for (const auto& [other, time] : trace.waits) {
    if (other == rank) continue;
    awaited_[other] += time;
    waiting_[rank] += time;
  }
}

std::string TraceFile::finish() {
  file_ << "\n]}\n";
  file_.close();
  check();
  std::string summary = fmt::format(
      "trace: \"{}\" has the timeline of {} ranks; open it in Perfetto", path_, rank_count_);
  if (is_cut_short_)
    summary += fmt::format(". It stops after a rank's first {} events", Tracer::most_events);
  std::vector<std::pair<std::string, Tracer::Total>> calls(totals_.begin(), totals_.end());
  std::ranges::sort(calls, std::greater(), [](const auto& call) { return call.second.time; });
  calls.resize(std::min(calls.size(), most_calls_in_summary));
  summary += fmt::format("\n  {:<28}{:>12}{:>22}", "call", "count", "seconds, all ranks");
  for (const auto& [call, total] : calls) {
    if (total.count > 0)
      summary += fmt::format("\n  {:<28}{:>12}{:>22.6f}", call, total.count, seconds(total.time));
  }
  // A rank that is late only because it was waiting itself is not the cause.
  const auto cause = std::ranges::max_element(
      awaited_, {}, [&](const auto& rank) { return rank.second - waiting_[rank.first]; });
  if (cause == awaited_.end()) return summary;
  return summary +
         fmt::format(
             "\n  Others waited most for rank {}: {:.3f} s in all, while it waited {:.3f} s",
             cause->first, seconds(cause->second), seconds(waiting_[cause->first]));
}

}  // namespace troupe
