// An actor's record of the calls of its methods: which are running, and which have raised an
// exception. skip_checker.h says what it is for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.h"

namespace troupe {

class MethodCalls {
 public:
  using Id = std::uint64_t;        // Of a call in this process. Never zero.
  using MethodId = std::uint64_t;  // The same in every process. Never zero.

  struct Call {
    MethodId method = 0;
    std::int64_t serial = 0;  // Among that method's calls, from one.

    bool operator==(const Call&) const = default;
  };
  // A moment, from which later calls are counted.
  struct Mark {
    // A method's next call has index 1, and the call that made the mark has 0.
    std::int64_t index_of(const Call& call) const;

    std::optional<Call> maker;
    std::map<MethodId, std::int64_t> serials;
    std::uint64_t event_count = 0;
  };
  struct Raised {
    Call call;
    std::string description;  // Such as "its method step raised ValueError: a bad batch".
    Time time;
    Id id;
    bool has_made_collective;
    bool seems_collective;  // Its method has never made one, but its code names one.
  };

  // A second attempt at a call that raised before any collective takes that call's place.
  Id begin(MethodId method, Id first_attempt = 0);
  void end(Id id);
  void end_with_exception(Id id, std::string description, bool names_collective, Time now);

  // The call that is making a collective on this thread. `known` is zero if the caller cannot say,
  // as MPI code and a method's helper threads cannot.
  std::optional<Call> attribute_collective(Id known);
  // Whether no call has begun or ended since. That is usual, and saves looking at each method.
  bool is_current(const Mark& mark, const std::optional<Call>& maker) const {
    return mark.event_count == event_count_ && mark.maker == maker;
  }
  // To this moment.
  void move_mark(Mark& mark, const std::optional<Call>& maker) const;
  Mark mark_now() const;
  std::uint64_t event_count() const { return event_count_; }
  // Each method's latest call that has raised since the mark, unless it comes after one that is
  // `current`, or that is running and may yet make the next collective.
  std::vector<Raised> raised_since(const Mark& mark, const std::optional<Call>& current) const;

 private:
  struct Running {
    Call call;
    std::thread::id thread;
    bool has_made_collective = false;
  };
  struct Method {
    std::int64_t call_count = 0;
    bool has_made_collective = false;
    std::map<std::int64_t, Id> running;     // By serial.
    std::map<std::int64_t, Raised> raised;  // The latest few, by serial.
  };

  Id guess_caller() const;

  Id call_count_ = 0;
  std::uint64_t event_count_ = 0;  // Beginnings and ends.
  std::map<Id, Running> running_;
  std::map<MethodId, Method> methods_;
};

}  // namespace troupe
