// What this member has passed to a communicator's recent collective calls, so that it can say so if
// another member has passed something else; see diagnosis/mismatch_checker.h.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "engine/signature.h"

namespace troupe {

// One member's side of a collective call, in the user's words. Those that it lacks are empty.
struct CallArguments {
  std::string call;
  std::string data;
  std::string operation;
  std::string root;
  std::string exception;  // If it has refused its arguments.
  std::string setting;    // Its TROUPE_ALGORITHMS.

  auto fields() { return std::tie(call, data, operation, root, exception, setting); }
};

// Of the barrier that a member makes in place of a call whose arguments it refuses. It matches only
// if all refuse. Its entry has the exception for its data.
inline constexpr Signature refusal_signature =
    signature_of(number_for("refusal"), 0, 0, 0, any_type);

class CollectiveHistory {
 public:
  // A run of equal calls.
  struct Entry {
    std::string_view call;
    std::string_view operation;
    std::optional<int> root;
    std::optional<std::uint64_t> bytes;
    std::optional<Element> element;
    std::string data;  // If not empty, it stands for the two above.
    Signature signature = 0;
    std::int32_t first_tag = 0;

    CallArguments arguments() const;
  };

  // A repeated call does not need `make_entry()`.
  [[gnu::always_inline]] void enter(std::int32_t tag, Signature signature, const char* call,
                                    const auto& make_entry) {
    Series& series = series_[static_cast<std::size_t>(tag & 1)];
    series.last_tag = tag;
    if (series.signature == signature && series.call == call) [[likely]]
      return;
    series.call = call;
    add(series, signature, make_entry());
  }
  // Gives the next call an entry of its own, even if it seems a repeat.
  void end_runs() { series_[0].call = series_[1].call = nullptr; }

  // Whether that call follows a refusal that the other members have yet to match. It must not
  // begin, as it could take the data of their next call, and a mismatch is the refusal's and not
  // its own.
  bool is_postponed(std::int32_t tag) const;
  // Null if that call is yet to be made, is postponed, or was made too long ago.
  const Entry* find(std::int32_t tag) const;
  // Whether that is a blocking call, and a later one has been made.
  bool has_ended(std::int32_t tag) const;

  std::vector<std::int32_t> unmatched_refusals;  // Their tags, oldest first.

 private:
  // Blocking and non-blocking calls are numbered apart.
  struct Series {
    Signature signature = 0;  // These three are of the latest call.
    std::int32_t last_tag = 0;
    const char* call = nullptr;
    std::vector<Entry> entries;  // A ring.
    std::size_t count = 0;
  };

  static void add(Series& series, Signature signature, Entry&& entry);

  std::array<Series, 2> series_;
};

}  // namespace troupe
