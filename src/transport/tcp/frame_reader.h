#pragma once

#include <span>

#include "base/pool.h"
#include "transport/tcp/frames.h"

namespace troupe::tcp {

// Turns the bytes of one connection back into frames, however they are cut up, and hands those to
// the listeners. It holds memory only while a message is incomplete.
class FrameReader {
 public:
  enum class State : std::uint8_t { reading, at_goodbye, at_nonsense };

  FrameReader(PeerId peer, Pool& pool, Transport::Listener& listener,
              StreamTransport::BulkListener& bulk_listener)
      : peer_(peer), pool_(pool), listener_(listener), bulk_listener_(bulk_listener) {}

  // Where the next bytes belong, so that they can be read there with no copy. Empty if that is not
  // known yet. Ask before each read, since a receive may have been matched or withdrawn.
  std::span<std::byte> room();
  // For bytes that have been read into the start of that room.
  void fill(std::size_t count);
  // For bytes that have been read anywhere else.
  void take(std::span<const std::byte> bytes);

  State state() const { return state_; }
  // Whether the last payload was large, so that the next is likely to be too.
  bool expects_large_payload() const { return expects_large_payload_ && !is_dropping_; }

 private:
  bool has_header() const { return header_bytes_ == sizeof frame_; }
  std::size_t missing_bytes() const { return frame_.header.bytes - payload_bytes_; }
  // These two return how many of the bytes they have used.
  std::size_t take_header(std::span<const std::byte> bytes);
  std::size_t take_payload(std::span<const std::byte> bytes);
  void end_frame();

  PeerId peer_;
  Pool& pool_;
  Transport::Listener& listener_;
  StreamTransport::BulkListener& bulk_listener_;
  State state_ = State::reading;
  FrameHeader frame_;
  std::size_t header_bytes_ = 0;  // These two count what has come of the current frame.
  std::size_t payload_bytes_ = 0;
  Scratch message_;
  bool is_dropping_ = false;
  bool expects_large_payload_ = false;
};

}  // namespace troupe::tcp
