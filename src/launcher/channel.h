// What the head and an agent say to each other, over any byte stream.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace troupe::launcher {

struct Note {
  enum class Kind : std::uint8_t {
    // From the head:
    input,      // The text is for rank 0; if it is empty, the input has ended.
    interrupt,  // Pass on signal `number`, and then end the ranks.
    pause,      // Stop the ranks, or if `number` is zero let them go on.
    stop,       // The job has failed; end the ranks.
    // From an agent, which closes the stream when its ranks are gone:
    wants_input,
    output,     // Of a rank, on descriptor `number`.
    connected,  // A rank is initialising MPI.
    finalized,
    aborted,       // With code `number`, and the reason in the text.
    exited,        // With wait status `number`, and the host's name in the text.
    vanished,      // A rank's MPI process is gone, but not the script that ran it.
    cannot_start,  // The text says why, and `number` is the exit status to give.
  };

  Kind kind{};
  std::int32_t rank = 0;
  std::int32_t number = 0;
  std::string text;

  std::string encode() const;
};

class NoteReader {
 public:
  explicit NoteReader(int descriptor) : descriptor_(descriptor) {}

  // Reads once. Returns false at the end of the stream.
  bool read();
  // The next note that has arrived whole.
  std::optional<Note> next();

 private:
  int descriptor_;
  std::string bytes_;
  std::size_t used_ = 0;
};

}  // namespace troupe::launcher
