#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <thread>

#include "launcher/line_keeper.h"

namespace troupe::launcher {

// mpirun's own standard output and error, which all ranks share. A write can block for as long as a
// pager likes, so a thread of its own does the writing, and lasts until the process exits.
class Screen {
 public:
  enum class Tag : std::uint8_t { none, rank, rank_and_stream };

  explicit Screen(Tag tag);
  ~Screen() = delete;

  void show(Note output);
  // A line of Troupe's own. Nothing that came before it is held back any longer.
  void say(std::string_view text);
  // Lets go of what is held back if its deadline has come, as it always has for `never`.
  void release(Clock::time_point now);
  Clock::time_point deadline() const { return lines_.deadline(); }

  // Rings when either of the two below has changed.
  const Doorbell& doorbell() const { return doorbell_; }
  std::size_t unwritten_bytes() const { return unwritten_bytes_; }
  int error_number() const { return error_number_; }  // Of a write that has failed, or zero.

 private:
  void queue(std::vector<Note> notes);
  [[noreturn]] void write_for_ever();
  void write(const Note& note);

  LineKeeper lines_;
  bool has_writer_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<Note> queued_;
  std::atomic<std::size_t> unwritten_bytes_ = 0;
  std::atomic<int> error_number_ = 0;
  Doorbell doorbell_;

  // The writer's:
  Tag tag_;
  bool are_one_file_;
  // The rank that has left a line open, such as a prompt. It is ended before another writes.
  int open_output_rank_;
  int open_error_rank_;
  std::set<std::string, std::less<>> said_;
};

}  // namespace troupe::launcher
