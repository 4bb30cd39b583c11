// The file of TROUPE_TRACE, in the JSON format of Chrome's traces, and the summary that goes with
// it.
#pragma once

#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "engine/tracer.h"

namespace troupe {

// One rank's part.
struct Trace {
  static Trace take_from(Tracer& tracer, WorldNumber world);

  std::string host;
  std::vector<std::string> calls;
  std::vector<Tracer::Total> totals;  // By call.
  std::vector<Tracer::Event> events;
  std::map<int, std::int64_t> waits;  // By rank.

  auto fields() { return std::tie(host, calls, totals, events, waits); }
};

class TraceFile {
 public:
  // These throw if the file cannot be written.
  explicit TraceFile(const std::string& path);
  void add(int rank, const Trace& trace);
  // Returns the summary.
  std::string finish();

 private:
  void check() const;

  std::string path_;
  std::ofstream file_;
  int rank_count_ = 0;
  bool is_cut_short_ = false;
  std::optional<std::int64_t> origin_;
  std::map<std::string, Tracer::Total> totals_;
  std::map<int, std::int64_t> awaited_;  // How long others waited for each rank,
  std::map<int, std::int64_t> waiting_;  // and it for them.
};

}  // namespace troupe
