#include "launcher/channel.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace troupe::launcher {
namespace {

struct Frame {
  std::uint32_t kind;
  std::int32_t rank;
  std::int32_t number;
  std::uint32_t text_bytes;
};

}  // namespace

std::string Note::encode() const {
  const Frame frame{static_cast<std::uint32_t>(kind), rank, number,
                    static_cast<std::uint32_t>(text.size())};
  return std::string(reinterpret_cast<const char*>(&frame), sizeof frame) + text;
}

bool NoteReader::read() {
  bytes_.erase(0, std::exchange(used_, 0));
  std::array<char, 65536> chunk;
  const ssize_t count = ::read(descriptor_, chunk.data(), chunk.size());
  if (count < 0) return errno == EAGAIN || errno == EINTR;
  bytes_.append(chunk.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::optional<Note> NoteReader::next() {
  Frame frame{};
  if (bytes_.size() - used_ < sizeof frame) return std::nullopt;
  std::memcpy(&frame, bytes_.data() + used_, sizeof frame);
  if (bytes_.size() - used_ < sizeof frame + frame.text_bytes) return std::nullopt;
  Note note{static_cast<Note::Kind>(frame.kind), frame.rank, frame.number,
            bytes_.substr(used_ + sizeof frame, frame.text_bytes)};
  used_ += sizeof frame + frame.text_bytes;
  return note;
}

}  // namespace troupe::launcher
