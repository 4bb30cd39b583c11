#include "transport/tcp/frame_reader.h"

#include <algorithm>
#include <cstring>

namespace troupe::tcp {
namespace {

// Copying this much costs more than a further system call.
constexpr std::size_t large_payload_bytes = 40 << 10;

}  // namespace

std::span<std::byte> FrameReader::room() {
  if (!has_header() || is_dropping_ || state_ != State::reading) return {};
  if (frame_.kind == FrameKind::message) return message_.bytes().subspan(payload_bytes_);
  const std::span<std::byte> room = bulk_listener_.room_for(peer_, frame_.header, payload_bytes_);
  is_dropping_ = room.empty();
  return room.first(std::min(room.size(), missing_bytes()));
}

void FrameReader::fill(std::size_t count) {
  if (count == 0) return;
  payload_bytes_ += count;
  if (frame_.kind == FrameKind::bulk && !is_dropping_)
    bulk_listener_.on_filled(peer_, frame_.header, count);
  if (missing_bytes() > 0) return;
  if (frame_.kind == FrameKind::message)
    listener_.on_message(peer_, frame_.header, message_.bytes());
  end_frame();
}

void FrameReader::take(std::span<const std::byte> bytes) {
  while (!bytes.empty() && state_ == State::reading)
    bytes = bytes.subspan(has_header() ? take_payload(bytes) : take_header(bytes));
}

std::size_t FrameReader::take_header(std::span<const std::byte> bytes) {
  const std::size_t count = std::min(bytes.size(), sizeof frame_ - header_bytes_);
  std::memcpy(reinterpret_cast<std::byte*>(&frame_) + header_bytes_, bytes.data(), count);
  header_bytes_ += count;
  if (!has_header()) return count;

  const std::size_t size = frame_.header.bytes;
  // A request or an answer says nothing of the payloads.
  if (frame_.header.kind == Header::Kind::eager || size > sizeof frame_)
    expects_large_payload_ = size >= large_payload_bytes;
  if (frame_.kind == FrameKind::message && size <= most_message_bytes) {
    if (size <= bytes.size() - count) {
      listener_.on_message(peer_, frame_.header, bytes.subspan(count, size));
      end_frame();
      return count + size;
    }
    message_ = Scratch(pool_, size);
  } else if (frame_.kind == FrameKind::goodbye) {
    state_ = State::at_goodbye;
  } else if (frame_.kind != FrameKind::bulk || size == 0) {
    state_ = State::at_nonsense;
  }
  return count;
}

std::size_t FrameReader::take_payload(std::span<const std::byte> bytes) {
  const std::span<std::byte> into = room();
  const std::size_t count = std::min(bytes.size(), is_dropping_ ? missing_bytes() : into.size());
  if (!is_dropping_) std::memcpy(into.data(), bytes.data(), count);
  fill(count);
  return count;
}

void FrameReader::end_frame() {
  header_bytes_ = payload_bytes_ = 0;
  message_ = {};
  is_dropping_ = false;
}

}  // namespace troupe::tcp
