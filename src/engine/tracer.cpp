#include "engine/tracer.h"

#include <unistd.h>

#include <utility>

#include "base/threads.h"

namespace troupe {
namespace {

// Of the time that a merged event covers, so much may be outside MPI at a stretch.
constexpr std::int64_t most_gap = 20'000;

std::int64_t now() {
  using namespace std::chrono;
  static const auto offset =
      system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch();
  return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch() + offset).count();
}

std::uint8_t path_to(const Member& peer) {
  return static_cast<std::uint8_t>(1 << static_cast<int>(distance_to(peer)));
}

}  // namespace

std::uint64_t Tracer::begin(std::string_view call) {
  static thread_local const pid_t thread = thread_id();
  const auto [known, is_new] = call_numbers_.try_emplace(call, calls.size());
  if (is_new) {
    calls.push_back(call);
    totals.emplace_back();
  }
  const std::int64_t start = now();
  open_.emplace(++call_count_,
                Open{{.start = start, .call = known->second, .thread = thread}, start});
  return call_count_;
}

void Tracer::end(std::uint64_t number) {
  Event event = open_.extract(number).mapped().event;
  event.end = now();
  Total& total = totals[event.call];
  total = {total.count + 1, total.time + event.end - event.start};
  Event* last = events.empty() ? nullptr : &events.back();
  if (last != nullptr && last->call == event.call && last->thread == event.thread &&
      last->paths == 0 && event.paths == 0 && event.start - last->end < most_gap) {
    last->end = event.end;
    ++last->count;
  } else if (events.size() < most_events) {
    events.push_back(event);
  }
}

void Tracer::declare(std::uint64_t bytes, const Member* peer) {
  Open* open = latest();
  if (open == nullptr) return;
  open->is_declared = true;
  open->event.bytes = bytes;
  open->event.peer = peer != nullptr ? peer->rank : -1;
  if (peer != nullptr) open->event.paths |= path_to(*peer);
}

void Tracer::note_transfer(const Member& peer, std::uint64_t bytes) {
  Open* open = latest();
  if (open == nullptr) return;
  Event& event = open->event;
  if (!open->is_declared) {
    event.bytes += bytes;
    event.peer = event.paths == 0 || event.peer == peer.rank ? peer.rank : -1;
  }
  event.paths |= path_to(peer);
}

void Tracer::note_path(Path path) {
  if (Open* open = latest()) open->event.paths |= path;
}

void Tracer::note_wait(const Member& peer) {
  Open* open = latest();
  if (open == nullptr) return;
  const std::int64_t time = now();
  waits[{peer.own_world, peer.rank}] += time - std::exchange(open->last_news, time);
}

}  // namespace troupe
