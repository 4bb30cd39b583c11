// Control messages: what engines say to each other, apart from the program's messages. They are not
// matched, cost no credit, and may overtake.
//
// Each is a structure that base/archive.h can write, with a `static constexpr ControlKind kind`.
#pragma once

#include <array>
#include <functional>

#include "base/archive.h"
#include "engine/routes.h"

namespace troupe {

enum class ControlKind : std::uint8_t {
  credit,
  mismatch,
  skipped_collective,
  deadlock,
  exit,
  wake_up,
  // The rest can end a wait, so the deadlock detector counts them as it does messages.
  cancel,
  failure,
  revocation,
};

class ControlMessages {
 public:
  explicit ControlMessages(Routes& routes) : routes_(routes) {}

  // Does nothing if the member has been cut off. It must fit in one eager message.
  template <typename Message>
  void send(Member& member, const Message& message) {
    send_bytes(member, Message::kind, to_bytes(message));
  }

  // `handler(member, message)` returns false if the message makes no sense. It is called while a
  // transport polls.
  template <typename Message>
  void subscribe(auto handler) {
    handlers_.at(static_cast<std::size_t>(Message::kind)) = [handler](Member& member,
                                                                      std::string_view bytes) {
      std::optional<Message> message = from_bytes<Message>(bytes);
      return message && handler(member, *message);
    };
  }

  // Returns false if it makes no sense.
  bool dispatch(Member& member, const Header& header, std::span<const std::byte> payload) {
    if (header.code >= handlers_.size() || !handlers_[header.code]) return false;
    if (can_end_a_wait(static_cast<ControlKind>(header.code))) ++member.controls_heard;
    return handlers_[header.code](routes_.open(member),
                                  {reinterpret_cast<const char*>(payload.data()), payload.size()});
  }

 private:
  static bool can_end_a_wait(ControlKind kind) { return kind >= ControlKind::cancel; }

  void send_bytes(Member& member, ControlKind kind, std::string_view bytes) {
    if (member.is_cut_off) return;
    if (can_end_a_wait(kind)) ++member.controls_sent;
    const Header header{.bytes = bytes.size(),
                        .world = member.their_world,
                        .kind = Header::Kind::control,
                        .code = static_cast<std::uint8_t>(kind)};
    routes_.open(member).transport->post(member, header, std::as_bytes(std::span(bytes)));
  }

  Routes& routes_;
  std::array<std::function<bool(Member&, std::string_view)>,
             static_cast<std::size_t>(ControlKind::revocation) + 1>
      handlers_;
};

}  // namespace troupe
