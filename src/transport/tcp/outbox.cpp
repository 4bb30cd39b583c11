#include "transport/tcp/outbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace troupe::tcp {
namespace {

constexpr std::size_t most_parts_in_a_write = 512;
constexpr std::size_t most_finished_frames = 1024;

ssize_t write_parts(int socket, std::span<iovec> parts) {
  constexpr int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
  if (parts.size() == 1) return send(socket, parts[0].iov_base, parts[0].iov_len, flags);
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return sendmsg(socket, &message, flags);
}

}  // namespace

void Outbox::add(const FrameHeader& header, const Buffer& payload, bool is_copied,
                 WorldNumber world, Outgoing* outgoing) {
  Scratch head(pool_, sizeof header + (is_copied ? payload.size() : 0));
  std::memcpy(head.bytes().data(), &header, sizeof header);
  if (is_copied && !payload.empty()) payload.read(0, head.bytes().subspan(sizeof header));
  const bool is_goodbye = header.kind == FrameKind::goodbye;
  const std::scoped_lock lock(mutex_);
  frames_.push_back({std::move(head), is_copied ? std::span<std::byte>() : payload.bytes(),
                     outgoing, world, is_goodbye});
  if (is_goodbye) ++unwritten_goodbyes_;
}

void Outbox::add_goodbye() {
  if (empty() ? has_written_goodbye() : frames_.back().is_goodbye) return;
  add({.kind = FrameKind::goodbye}, {}, true, 0, nullptr);
}

void Outbox::attach(int socket) {
  const std::scoped_lock lock(mutex_);
  socket_ = socket;
}

void Outbox::confirm() {
  is_confirmed_ = true;
  unreported_ = first_;
}

std::vector<Outgoing*> Outbox::detach() {
  freeze();
  std::vector<Outgoing*> ended =
      clear_to(std::exchange(is_confirmed_, false) ? unwritten_ : first_);
  const std::scoped_lock lock(mutex_);
  error_number_ = 0;
  has_written_goodbye_ = false;
  return ended;
}

Outbox::Written Outbox::write() {
  const std::scoped_lock lock(mutex_);
  Written written;
  while (unwritten_ < frames_.size() && socket_ >= 0 && error_number_ == 0 &&
         !has_written_goodbye_ && !written.is_blocked) {
    std::array<iovec, most_parts_in_a_write> parts;  // NOLINT(*-member-init): it is large.
    std::size_t part_count = 0;
    std::size_t offered = 0;
    std::size_t skipped = offset_;
    for (const Frame& frame : std::span(frames_).subspan(unwritten_)) {
      for (const std::span<std::byte> part : {frame.head.bytes(), frame.body}) {
        const std::span<std::byte> rest = part.subspan(std::min(skipped, part.size()));
        skipped -= part.size() - rest.size();
        offered += rest.size();
        if (!rest.empty()) parts[part_count++] = {rest.data(), rest.size()};
      }
      if (frame.is_goodbye || part_count + 2 > parts.size()) break;
    }
    const ssize_t result = write_parts(socket_, {parts.data(), part_count});
    if (result < 0 && errno != EAGAIN && errno != EINTR) error_number_ = errno;
    const auto count = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
    note_written(count);
    written = {written.bytes + count, count < offered && error_number_ == 0};
  }
  return written;
}

void Outbox::note_written(std::size_t bytes) {
  for (offset_ += bytes; offset_ > 0 && offset_ >= frames_[unwritten_].size(); ++unwritten_) {
    offset_ -= frames_[unwritten_].size();
    if (!frames_[unwritten_].is_goodbye) continue;
    has_written_goodbye_ = true;
    --unwritten_goodbyes_;
  }
}

Outgoing* Outbox::take_ended() {
  const std::scoped_lock lock(mutex_);
  Outgoing* ended = nullptr;
  while (ended == nullptr && unreported_ < unwritten_) {
    Frame& frame = frames_[unreported_++];
    if (is_confirmed_ || frame.body.empty()) ended = std::exchange(frame.outgoing, nullptr);
    if (is_confirmed_) frames_[first_++].head = {};
  }
  if (empty() || first_ > std::max(most_finished_frames, frames_.size() / 2)) {
    frames_.erase(frames_.begin(), frames_.begin() + static_cast<std::ptrdiff_t>(first_));
    unreported_ -= first_;
    unwritten_ -= std::exchange(first_, 0);
  }
  return ended;
}

// A frame cannot be taken out once it has begun, so each goes on with the bytes that it had.
std::vector<Outgoing*> Outbox::withdraw(WorldNumber world) {
  const std::scoped_lock lock(mutex_);
  std::vector<Outgoing*> ended;
  for (Frame& frame : std::span(frames_).subspan(first_)) {
    if (frame.outgoing == nullptr || frame.world != world) continue;
    Scratch whole(pool_, frame.size());
    std::ranges::copy(frame.body, std::ranges::copy(frame.head.bytes(), whole.bytes().begin()).out);
    frame.head = std::move(whole);
    frame.body = {};
    ended.push_back(std::exchange(frame.outgoing, nullptr));
  }
  return ended;
}

std::vector<Outgoing*> Outbox::clear() { return clear_to(frames_.size()); }

std::vector<Outgoing*> Outbox::clear_to_goodbye() {
  const auto goodbye = std::ranges::find_if(frames_.begin() + static_cast<std::ptrdiff_t>(first_),
                                            frames_.end(), &Frame::is_goodbye);
  return clear_to(
      goodbye == frames_.end() ? first_ : static_cast<std::size_t>(goodbye - frames_.begin()) + 1);
}

// The frames that are left count as unwritten.
std::vector<Outgoing*> Outbox::clear_to(std::size_t end) {
  const std::scoped_lock lock(mutex_);
  std::vector<Outgoing*> ended;
  for (; first_ < end; ++first_) {
    if (frames_[first_].outgoing != nullptr) ended.push_back(frames_[first_].outgoing);
  }
  frames_.erase(frames_.begin(), frames_.begin() + static_cast<std::ptrdiff_t>(end));
  frames_.shrink_to_fit();
  first_ = unreported_ = unwritten_ = offset_ = 0;
  unwritten_goodbyes_ = static_cast<int>(std::ranges::count_if(frames_, &Frame::is_goodbye));
  return ended;
}

bool Outbox::has_goodbye() const {
  const std::scoped_lock lock(mutex_);
  return has_written_goodbye_ || unwritten_goodbyes_ > 0;
}

bool Outbox::has_written_goodbye() const {
  const std::scoped_lock lock(mutex_);
  return has_written_goodbye_;
}

int Outbox::error_number() const {
  const std::scoped_lock lock(mutex_);
  return error_number_;
}

}  // namespace troupe::tcp
