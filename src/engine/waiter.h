#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/source_line.h"
#include "engine/context.h"
#include "engine/request.h"

namespace troupe {

// The program's call that is being served.
struct Caller {
  const char* name = "a call";
  const void* return_address = nullptr;
};

// One thing that a call is waiting for.
struct Dependency {
  enum class Kind : std::uint8_t {
    receive,
    send,
    probe,
    collective,
    agreement,
    window,
    end_of_job,
    other,  // It may come of itself, as the rest of a message will.
  };

  Kind kind = Kind::other;
  Member* member = nullptr;  // For most kinds, and with any source, only its world counts.
  Context context = 0;
  std::int32_t tag = 0;
  bool has_any_source = false;
  Request* request = nullptr;  // If it can fail alone, and not only with its communicator.

  static Dependency of(SendRequest& send) {
    const Envelope& envelope = send.header.envelope;
    return {Kind::send, send.member, envelope.context, envelope.tag, false, &send};
  }
  static Dependency of(ReceiveRequest& receive) {
    if (receive.link.item == nullptr) return {};
    const Envelope& key = receive.link.key;
    return {Kind::receive, receive.member, key.context, key.tag, key.source == any, &receive};
  }
};

using Dependencies = std::vector<Dependency>;

void add_unless_done(Dependencies& dependencies, auto& request) {
  if (!request.is_done) dependencies.push_back(Dependency::of(request));
}

// A call of the program's, for as long as it waits. Nothing is asked of it until it has waited
// long.
class Waiter {
 public:
  // `list(dependencies)` adds what the call still waits for, and must outlive it.
  template <typename Lister>
  Waiter(Waiter*& first, Caller& current, const Lister& list)
      : caller(current),
        current_(current),
        lister_(&list),
        list_([](const void* lister, Dependencies& dependencies) {
          (*static_cast<const Lister*>(lister))(dependencies);
        }),
        first_(first),
        next_(std::exchange(first, this)) {}
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() {
    current_ = caller;  // Other threads may have made calls meanwhile.
    Waiter** link = &first_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  }

  Dependencies dependencies() const {
    Dependencies dependencies;
    list_(lister_, dependencies);
    return dependencies;
  }
  Waiter* next() const { return next_; }

  // What an interpreter knows of its call, and we cannot find out.
  struct Script {
    CodePlace place;
    bool is_alone;  // No other thread, later call or time-out can act while it waits.
  };

  const Caller caller;
  const Script* script = nullptr;
  Time since;             // When a tick first saw it.
  int verdict_count = 0;  // Of deadlock.
  bool is_explained = false;

 private:
  Caller& current_;
  const void* lister_;
  void (*list_)(const void* lister, Dependencies& dependencies);
  Waiter*& first_;
  Waiter* next_;
};

}  // namespace troupe
