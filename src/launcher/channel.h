// The protocol between the head and an agent, over any byte stream.
#pragma once

#include <poll.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/system.h"

namespace troupe::launcher {

// An agent's first line, followed by its version. A login script may have printed others before it.
inline constexpr std::string_view greeting = "troupe-agent ";

struct AgentMessage {
  enum class Kind : std::uint8_t {
    // From the head:
    start,      // The text is a Job, and `number` the agent's node in it.
    input,      // The text is for rank 0; if it is empty, the input has ended.
    taken,      // Flow control: the head has accepted another `number` bytes of output.
    signal,     // Pass on signal `number`.
    interrupt,  // The same, and then end the ranks.
    pause,      // Stop the ranks, or if `number` is zero let them go on.
    stop,       // The job has failed; end the ranks.
    lost,       // The rank is gone, with status `number`, and the job goes on. The text says how.
    answer,     // The text is a LauncherAnswer, for request `number`.
    // From the head, and then back with the answer:
    heartbeat,
    status,  // The answer's text is the wait state of each of the agent's ranks.
    // Both ways, for PMIx:
    fence,       // One node's part of it, and then all nodes' together.
    wants_data,  // Asks for the data that a rank has published (direct modex).
    data,
    // From an agent:
    ready,  // The text is its host's Capacity.
    wants_input,
    output,      // Of a rank, on descriptor `number`.
    remark,      // A line for the user, from the agent itself.
    request,     // The text is a LauncherRequest, which the agent has given `number`.
    withdrawal,  // Whoever made request `number` has hung up.
    connected,   // A rank is initialising MPI.
    joined,      // It has done so.
    finalized,
    aborted,       // With code `number`, and the reason in the text.
    exited,        // With wait status `number`, and the host's name in the text.
    vanished,      // A rank's MPI process is gone, but not the script that ran it.
    cannot_start,  // The text says why, and `number` is the exit status to give.
    finished,      // Its ranks are gone.
  };

  Kind kind{};
  std::int32_t rank = 0;
  std::int32_t number = 0;
  std::string text;
};

// One end of the stream. It never blocks: what cannot be written yet is buffered.
class Channel {
 public:
  Channel(Descriptor from, Descriptor to);

  void send(const AgentMessage& message);
  void send_line(std::string_view line);

  // Poll these, and hand them back to `transfer`.
  using Events = std::array<pollfd, 2>;
  Events events() const;
  // Reads and writes once. Returns false at the end of the stream.
  bool transfer(const pollfd* events);
  // Waits until all is written, or the other end has gone.
  void flush();

  // The next message that has arrived whole. Throws if the bytes are not a valid message.
  std::optional<AgentMessage> next();
  std::optional<std::string> next_line();

 private:
  Descriptor from_;
  Descriptor to_;
  std::string received_;
  std::size_t used_ = 0;
  std::string unsent_;
};

}  // namespace troupe::launcher
