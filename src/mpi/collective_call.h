// What the collective functions share.
#pragma once

#include <functional>

#include "collectives/collectives.h"
#include "collectives/device/route.h"
#include "collectives/immediate.h"
#include "mpi/call.h"
#include "mpi/terms.h"

namespace troupe::mpi {

using collectives::Blocks;
using collectives::Immediate;
using collectives::Plan;
using collectives::Team;
namespace plans = collectives::plans;

// One call of a collective. Its terms must be complete before it is run.
struct Meeting {
  Meeting(Call& call, UserCommunicator& communicator, Named name)
      : call(call), communicator(communicator), terms{name.number} {
    call.begin_collective(communicator, call.is_blocking() || call.stream());
    call.check_request();
  }

  // Signs the call.
  [[gnu::always_inline]] void operator()(Team& team) const { terms.sign(team, call.name()); }
  // The arguments have been checked, so only with a count of zero can the type be null.
  [[gnu::always_inline]] void take_data(Count count, MPI_Datatype type) {
    terms.bytes = 0;
    if (!TROUPE_IS(type, MPI_DATATYPE_NULL))
      terms.take_data(static_cast<std::size_t>(count), call.datatype(type));
  }

  Call& call;
  UserCommunicator& communicator;
  Terms terms;
};

// For a collective in which each rank knows only its own sizes.
inline constexpr std::size_t unknown_bytes = std::numeric_limits<std::size_t>::max();

// Whether a collective has to be planned for NCCL, although it may yet be staged or turn out to
// have only host buffers. `bytes` is its size, which is the same on every rank.
inline bool needs_plan(const Call& call, const Communicator& communicator, std::size_t bytes) {
  return call.has_device_buffer() || call.stream() ||
         (bytes >= Courier::large_bytes && collectives::needs_vote(communicator));
}

// Runs it in the call's form, by the plan if NCCL can and otherwise by `on_host`.
void run_planned(const Meeting& meeting, std::size_t bytes, Plan plan, collectives::Start on_host);
void explain_lack_of_plan(const Call& call, const Communicator& communicator);

// Runs start(team) in the call's form. `start` must own all that it needs but the call's objects.
template <typename Start>
  requires std::invocable<const Start&, const Team&>
void run(const Meeting& meeting, Start&& start) {
  Call& call = meeting.call;
  UserCommunicator& communicator = meeting.communicator;
  if (call.has_device_buffer()) [[unlikely]]
    explain_lack_of_plan(call, communicator);
  if (call.is_blocking())
    return collectives::run_to_completion(communicator, std::cref(start), meeting);
  call.launch(make<UserCollective>(communicator, std::forward<Start>(start), meeting));
}

// The same for start(team, arguments...). A blocking call copies none of them, which shows at 8
// bytes.
template <typename Start, typename... Arguments>
[[gnu::always_inline]] inline void run_with(const Meeting& meeting, const Start& start,
                                            const Arguments&... arguments) {
  if (!meeting.call.is_blocking() || meeting.call.has_device_buffer())
    return run(meeting, [=, copy = start](const Team& team) { return copy(team, arguments...); });
  collectives::run_to_completion(
      meeting.communicator, [&](const Team& team) { return start(team, arguments...); }, meeting);
}

// The same for a collective that NCCL has, on an intracommunicator.
template <typename Start, typename... Arguments>
[[gnu::always_inline]] inline void run_or_plan(const Meeting& meeting, std::size_t bytes,
                                               const auto& make_plan, const Start& start,
                                               const Arguments&... arguments) {
  if (!needs_plan(meeting.call, meeting.communicator, bytes)) [[likely]]
    return run_with(meeting, start, arguments...);
  run_planned(meeting, bytes, make_plan(),
              [=, copy = start](const Team& team) { return copy(team, arguments...); });
}

// The bodies of the calls that Immediate serves are flattened, all but this part.
[[gnu::noinline]] void out_of_line(const auto& work) { work(); }

// Runs a call that Immediate may be able to do, as try_now(immediate). If not, a blocking call on
// host memory is left to start(team), and any other to run_otherwise().
void run_now_or(const Meeting& meeting, std::size_t bytes, const auto& try_now, const auto& start,
                const auto& run_otherwise) {
  const Communicator& communicator = meeting.communicator;
  if (!meeting.call.is_blocking() || communicator.is_inter() ||
      needs_plan(meeting.call, communicator, bytes))
    return out_of_line(run_otherwise);
  collectives::run_to_completion(meeting.communicator, start, meeting,
                                 [&](const Team& team) { return try_now(Immediate(team)); });
}

// The same, and otherwise as `run_or_plan`.
void run_now_or_plan(const Meeting& meeting, std::size_t bytes, const auto& try_now,
                     const auto& make_plan, const auto& start, const auto&... arguments) {
  run_now_or(
      meeting, bytes, try_now, [&](const Team& team) { return start(team, arguments...); },
      [&] { run_or_plan(meeting, bytes, make_plan, start, arguments...); });
}

// The ranks in a pattern are those of the communicator's partners.
[[gnu::noinline]] inline void run(const Meeting& meeting, collectives::Pattern pattern) {
  run(meeting,
      [pattern = std::move(pattern), is_inter = meeting.communicator.is_inter()](const Team& team) {
        return exchange(is_inter ? team.across() : team, pattern);
      });
}

// On an intercommunicator the root's own group has the root and bystanders.
enum class Role : std::uint8_t { root, member, bystander };

// Takes the root into the terms too.
inline Role to_role(int root, Meeting& meeting) {
  const Communicator& communicator = meeting.communicator;
  meeting.terms.root = root == MPI_ROOT ? communicator.rank() : root;
  if (communicator.is_inter() && root == MPI_ROOT) return Role::root;
  if (communicator.is_inter() && root == MPI_PROC_NULL) return Role::bystander;
  const int size = communicator.partners().size();
  if (root < 0 || root >= size) {
    fail(ErrorClass::root, "the root is {}, but must be from 0 to {}{}", root, size - 1,
         communicator.is_inter() ? ", MPI_ROOT or MPI_PROC_NULL" : "");
  }
  return !communicator.is_inter() && root == communicator.rank() ? Role::root : Role::member;
}

// A buffer with a block for each partner, described as in a plain, a v or a w collective.
class BlockArguments {
 public:
  BlockArguments(const void* data, Count count, MPI_Datatype type)
      : data_(data), count_(count), type_(type) {}
  BlockArguments(const void* data, Integers counts, Integers displacements, MPI_Datatype type)
      : data_(data), type_(type), arrays_({counts, displacements}) {}
  BlockArguments(const void* data, Integers counts, Integers displacements,
                 const MPI_Datatype* types)
      : data_(data), arrays_({counts, displacements, types}) {}

  bool is_in_place() const { return data_ == MPI_IN_PLACE; }
  bool are_equal() const { return !arrays_; }
  bool has_type_of(const BlockArguments& other) const { return type_ == other.type_; }

  // Once they have been checked: their size and type if they are equal, and otherwise their type.
  Terms terms_in(Meeting meeting) const {
    if (are_equal()) {
      meeting.take_data(count_, type_);
    } else if (!TROUPE_IS(type_, MPI_DATATYPE_NULL)) {
      meeting.terms.take_type(to_datatype(type_));
    }
    return meeting.terms;
  }

  Buffer block(Call& call, int index, const char* noun) const;
  // Only if they are equal.
  Blocks blocks(Call& call, int count, const char* noun) const;

 private:
  struct Arrays {
    Integers counts;
    Integers displacements;
    std::optional<const MPI_Datatype*> types;  // With these, displacements are in bytes.
  };
  const void* data_;
  Count count_ = 0;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::optional<Arrays> arrays_;
};

inline Buffer BlockArguments::block(Call& call, int index, const char* noun) const {
  const Count count = arrays_ ? arrays_->counts.require(1, "counts")[index] : count_;
  const bool has_types = arrays_ && arrays_->types;
  MPI_Datatype handle =
      has_types ? to_array(*arrays_->types, index + 1, "datatypes").back() : type_;
  if (count == 0 && (has_types || TROUPE_IS(handle, MPI_DATATYPE_NULL))) return {};
  const Datatype& type = to_datatype(handle);
  const Count place = arrays_ ? arrays_->displacements.require(1, "displacements")[index]
                              : checked_product(index, count);
  const Count displacement = checked_product(place, has_types ? 1 : type.extent());
  // With MPI_BOTTOM, the displacements may be the addresses.
  call.unlocated_buffer(data_ == nullptr ? displaced(data_, displacement) : data_, count, handle,
                        noun);
  return call.locate(type.view(displaced(data_, displacement), static_cast<std::size_t>(count)));
}

inline Blocks BlockArguments::blocks(Call& call, int count, const char* noun) const {
  Count total = 0;
  if (count_ < 0 || __builtin_mul_overflow(count_, count, &total)) {
    total = checked_product(static_cast<Count>(to_count(count_)), count);  // One of them throws.
  }
  const Buffer whole = call.buffer(data_, total, type_, noun);
  return Blocks::equal(whole, whole.size() / static_cast<std::size_t>(count));
}

// For a call in which a rank may send other sizes, and even types, than it receives.
inline void take_pairwise(Meeting& meeting, const BlockArguments& outgoing,
                          const BlockArguments& incoming) {
  if (outgoing.is_in_place() || outgoing.has_type_of(incoming))
    meeting.terms = incoming.terms_in(meeting);
  meeting.terms.forget_count();
}

}  // namespace troupe::mpi
