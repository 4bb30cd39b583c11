#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/world.h"

namespace troupe {

// Records this process's calls, for TROUPE_TRACE.
class Tracer {
 public:
  // The first three are in the order of Route::Distance.
  enum Path : std::uint8_t { local = 1, shared_memory = 2, network = 4, nccl = 8 };
  static constexpr std::size_t most_events = 1'000'000;

  // Times are nanoseconds on the host's calendar, which is the best that hosts share.
  struct Event {
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::uint64_t bytes = 0;
    std::uint32_t count = 1;  // Calls that move nothing, one after another, make one event.
    std::uint32_t call = 0;   // In `calls`.
    std::int32_t thread = 0;
    std::int32_t peer = -1;  // If there is just one.
    std::uint8_t paths = 0;
  };
  struct Total {
    std::uint64_t count = 0;
    std::int64_t time = 0;
  };

  // Returns the number to give `end`.
  std::uint64_t begin(std::string_view call);
  void end(std::uint64_t number);

  // These are about the latest call that has not ended, if there is one. Unless its size is
  // declared, it is that of the transfers that begin or arrive in it.
  void declare(std::uint64_t bytes, const Member* peer = nullptr);
  void note_transfer(const Member& peer, std::uint64_t bytes);
  void note_path(Path path);
  // The call has been waiting for this peer since it began or last heard from one.
  void note_wait(const Member& peer);

  std::vector<Event> events;
  std::vector<std::string_view> calls;
  std::vector<Total> totals;  // By call. They go on past the last event.
  std::map<std::pair<WorldNumber, int>, std::int64_t> waits;  // By world and rank.

 private:
  struct Open {
    Event event;
    std::int64_t last_news;
    bool is_declared = false;
  };

  Open* latest() { return open_.empty() ? nullptr : &open_.rbegin()->second; }

  std::map<std::string_view, std::uint32_t> call_numbers_;
  std::map<std::uint64_t, Open> open_;
  std::uint64_t call_count_ = 0;
};

}  // namespace troupe
