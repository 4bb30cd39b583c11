// The head's end of output forwarding.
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

// Writes the ranks' output to mpirun's own standard output and error. A write can block for as long
// as a pager likes, so a separate thread does the writing, and lasts until the process exits.
class OutputForwarder {
 public:
  enum class Tag : std::uint8_t { none, rank, rank_and_stream };

  explicit OutputForwarder(Tag tag);
  ~OutputForwarder() = delete;

  // Jobs are numbered from 1.
  void show(int job, AgentMessage output);
  // Prints a line of Troupe's own, after any output that was being held back.
  void say(std::string_view text);
  // Shows the output that is held back if its deadline is past. Pass `never` to force that.
  void release(Clock::time_point now);
  Clock::time_point deadline() const { return lines_.deadline(); }

  // Rings when either of the two below has changed.
  const Doorbell& doorbell() const { return doorbell_; }
  std::size_t unwritten_bytes() const { return unwritten_bytes_; }
  int error_number() const { return error_number_; }  // Of a write that has failed, or zero.

 private:
  void queue(std::vector<AgentMessage> messages);
  [[noreturn]] void write_for_ever();
  void write(const AgentMessage& message);

  LineKeeper lines_;
  bool has_writer_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<AgentMessage> queued_;
  std::atomic<std::size_t> unwritten_bytes_ = 0;
  std::atomic<int> error_number_ = 0;
  Doorbell doorbell_;

  // Only the writing thread uses these:
  Tag tag_;
  bool are_one_file_;
  // The rank that has left a line open, such as a prompt. It is ended before another writes.
  int open_output_rank_;
  int open_error_rank_;
  std::set<std::string, std::less<>> said_;
};

}  // namespace troupe::launcher
