#pragma once

#include <optional>
#include <string>

#include "base/system.h"

namespace troupe {

// A stream socket that carries strings, each after its length. It never blocks, and never reads
// past the end of a frame, so a socket that a program has lent can be given back.
class FramedSocket {
 public:
  explicit FramedSocket(PrivateDescriptor socket)
      : number_(socket.get()), owned_(std::move(socket)) {}
  explicit FramedSocket(int borrowed) : number_(borrowed) {}

  int descriptor() const { return number_; }

  void send(const std::string& frame);
  // Writes what it can, and returns whether nothing is left to write.
  bool flush();
  // The next frame, once it is whole. A longer one than `most_bytes` ends the stream.
  std::optional<std::string> receive(std::size_t most_bytes = 256 << 20);
  bool has_ended() const { return has_ended_; }

 private:
  bool read_up_to(std::size_t bytes);

  int number_;
  std::optional<PrivateDescriptor> owned_;
  std::string unsent_;
  std::string received_;
  bool has_ended_ = false;
};

}  // namespace troupe
