// The RMA operations: put, get, the accumulates and the atomics.
//
// One on a mapped window takes a few nanoseconds. So its checks are inlined into each entry point,
// where most of them fold away, and Buffers are made only for an operation that needs them.
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

using window::Action;
using Effect = Action::Effect;

// The items on one side of an access.
struct Side {
  std::byte* address = nullptr;
  std::size_t bytes = 0;
  const UserDatatype* type = nullptr;  // Null if there are just bytes, or nothing.
  bool is_dense = true;

  // A copy. Passing the original to a function would keep it out of registers on every path.
  Side copy() const { return {address, bytes, type, is_dense}; }
  Buffer view() const {
    return is_dense || bytes == 0 ? Buffer(address, bytes)
                                  : type->view(address, bytes / type->size());
  }
};

Side to_side(const void* address, Count count, const UserDatatype& type, const char* noun) {
  return {displaced(address, 0), Call::check_buffer(address, count, type, noun), &type,
          type.is_dense()};
}

Element element_of(const Datatype& type, const char* noun) {
  if (type.element()) return *type.element();
  fail(ErrorClass::type, "the {}'s datatype mixes predefined types, but must be made of one", noun);
}

[[gnu::noinline]] void require_element(const Datatype& type, Element element, const char* noun) {
  if (element_of(type, noun) == element) return;
  const ElementFacts& own = facts_of(*type.element());
  const ElementFacts& other = facts_of(element);
  // Two names for one representation, such as MPI_LONG and MPI_AINT, do no harm.
  if (own.representation == other.representation && own.bytes == other.bytes && !own.is_pair())
    return;
  fail(ErrorClass::type, "the {} is of {} and the target of {}, but they must be of one type", noun,
       own.name, other.name);
}

void require_room(std::size_t bytes, const char* source, std::size_t room,
                  const char* destination) {
  if (bytes <= room) return;
  fail(ErrorClass::truncate, "the {} has {} bytes, but the {} holds {}; pass counts that agree",
       source, bytes, destination, room);
}

// For an operation that may have to wait, be sent, be packed or reach a device.
[[gnu::noinline]] void start_access(Call& call, UserWindow& window, int rank, Action action,
                                    const Side& target, const Side& origin, const Side& result) {
  window::PendingOperations::Handle pending;
  if (rank != nobody) {
    const std::size_t bytes = action.fetches ? target.bytes : origin.bytes;
    pending = window.start(rank,
                           {action, target.view().slice(0, bytes), call.locate(origin.view()),
                            call.locate(result.view()).slice(0, action.fetches ? bytes : 0)},
                           origin.type, result.type);
  }
  if (!call.is_blocking()) call.launch(make<UserAccess>(window, std::move(pending)));
}

// The target of an access, and the window that it is in.
class Target {
 public:
  Target(Call& call, MPI_Win handle, int rank, MPI_Aint displacement, Count count,
         MPI_Datatype type)
      : call_(call),
        window_(call.window(handle)),
        rank_(to_target(rank, window_)),
        type_handle_(type) {
    if (count == 0 && TROUPE_IS(type, MPI_DATATYPE_NULL)) [[unlikely]]
      return;
    const UserDatatype& found = call.datatype(type);
    items_.type = &found;
    items_.is_dense = found.is_dense();
    const std::size_t item_count = to_count(count, "target count");
    if (rank_ == nobody) [[unlikely]]
      return;
    items_.address = window_.locate(rank_, displacement, item_count, found);
    items_.bytes = item_count * found.size();
  }

  // Checks a buffer of the program's, which mostly has the target's own type.
  Side side(const void* address, Count count, MPI_Datatype type, const char* noun) const {
    if (type == type_handle_ && items_.type != nullptr) [[likely]]
      return to_side(address, count, *items_.type, noun);
    if (count == 0 && TROUPE_IS(type, MPI_DATATYPE_NULL)) return {};
    return to_side(address, count, call_.datatype(type), noun);
  }

  const UserDatatype& predefined_type() const {
    if (!items_.type->is_permanent)
      fail(ErrorClass::type, "the datatype is derived, but must be predefined");
    return *items_.type;
  }

  // The origin and the result must be of the target's predefined type.
  void accumulate(MPI_Op handle, bool fetches, const Side& origin, const Side& result) const {
    Action action{.fetches = fetches, .is_atomic = true};
    if (const std::optional<ReduceOp> operation = to_predefined_operation(handle)) {
      action.effect = Effect::combine;
      action.operation = *operation;
    } else if (TROUPE_IS(handle, MPI_REPLACE)) {
      action.effect = Effect::replace;
    } else if (!TROUPE_IS(handle, MPI_NO_OP) || !fetches) {
      fail(ErrorClass::operation, "the operation must be predefined, as MPI_SUM is, or {}",
           fetches ? "MPI_REPLACE or MPI_NO_OP" : "MPI_REPLACE");
    }
    if (origin.bytes == 0) action.effect = Effect::none;
    Kernel kernel = nullptr;
    if (items_.bytes > 0) {
      action.element = element_of(*items_.type, "target");
      if (action.effect == Effect::combine)
        kernel = find_kernel(window_.kernels(), action.operation, action.element);
      if (origin.bytes > 0 && origin.type != items_.type)
        require_element(*origin.type, action.element, "origin");
      if (result.bytes > 0 && result.type != items_.type)
        require_element(*result.type, action.element, "result");
    }
    access(action, origin, result, kernel);
  }

  void access(Action action, const Side& origin, const Side& result,
              Kernel kernel = nullptr) const {
    if (rank_ != nobody) [[likely]] {
      if (action.effect != Effect::swap_if_equal)
        require_room(origin.bytes, "origin", items_.bytes, "target");
      if (action.fetches) require_room(items_.bytes, "target", result.bytes, "buffer for it");
    }
    if (rank_ != nobody && window_.is_open(rank_) && items_.is_dense && origin.is_dense &&
        result.is_dense && !call_.process.devices.may_be_in_use() && call_.is_blocking() &&
        (!action.is_atomic || items_.bytes - 1 < window::most_bytes_per_lock)) [[likely]] {
      return window::apply({action,
                            kernel,
                            {items_.address, items_.bytes},
                            {origin.address, origin.bytes},
                            result.address},
                           window_.part(rank_).locks, window_.members());
    }
    start_access(call_, window_, rank_, action, items_.copy(), origin.copy(), result.copy());
  }

 private:
  Call& call_;
  UserWindow& window_;
  int rank_;
  MPI_Datatype type_handle_;
  Side items_;
};

void put(Call& call, const void* address, Count count, MPI_Datatype type, int rank,
         MPI_Aint displacement, Count target_count, MPI_Datatype target_type, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  target.access({Effect::replace}, target.side(address, count, type, "origin buffer"), {});
}

void get(Call& call, void* address, Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         Count target_count, MPI_Datatype target_type, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  target.access({.fetches = true}, {}, target.side(address, count, type, "origin buffer"));
}

void accumulate(Call& call, const void* address, Count count, MPI_Datatype type, int rank,
                MPI_Aint displacement, Count target_count, MPI_Datatype target_type,
                MPI_Op operation, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  const Side origin = target.side(address, count, type, "origin buffer");
  target.accumulate(operation, false, origin, {});
}

void get_accumulate(Call& call, const void* address, Count count, MPI_Datatype type,
                    void* result_address, Count result_count, MPI_Datatype result_type, int rank,
                    MPI_Aint displacement, Count target_count, MPI_Datatype target_type,
                    MPI_Op operation, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  const Side origin =
      TROUPE_IS(operation, MPI_NO_OP) ? Side() : target.side(address, count, type, "origin buffer");
  const Side result = target.side(result_address, result_count, result_type, "result buffer");
  target.accumulate(operation, true, origin, result);
}

void fetch_and_op(Call& call, const void* address, void* result, MPI_Datatype handle, int rank,
                  MPI_Aint displacement, MPI_Op operation, MPI_Win window) {
  const Target target(call, window, rank, displacement, 1, handle);
  const UserDatatype& type = target.predefined_type();
  const Side origin =
      TROUPE_IS(operation, MPI_NO_OP) ? Side() : to_side(address, 1, type, "origin buffer");
  target.accumulate(operation, true, origin, to_side(result, 1, type, "result buffer"));
}

void compare_and_swap(Call& call, const void* address, const void* compared, void* result,
                      MPI_Datatype handle, int rank, MPI_Aint displacement, MPI_Win window) {
  const Target target(call, window, rank, displacement, 1, handle);
  const UserDatatype& type = target.predefined_type();
  const Element element = type.element().value();
  const ElementFacts& facts = facts_of(element);
  using enum Representation;
  if (facts.representation != bits && facts.representation != signed_integer &&
      facts.representation != unsigned_integer && facts.representation != logical) {
    fail(ErrorClass::type, "the datatype is {}, but must be an integer, logical or byte type",
         facts.name);
  }
  // An operand this short is copied into the command, so it may live on the stack.
  std::array<std::byte, 2 * window::largest_swapped_bytes> room;
  const auto take = [&](std::byte* to, const Side& value) {
    if (call.process.devices.may_be_in_use()) [[unlikely]]
      return call.locate(value.view()).read(0, {to, value.bytes});
    copy_bytes(to, value.address, value.bytes);
  };
  take(room.data(), to_side(address, 1, type, "origin buffer"));
  take(room.data() + type.size(), to_side(compared, 1, type, "compare buffer"));
  target.access({Effect::swap_if_equal, true, true, {}, element}, {room.data(), 2 * type.size()},
                to_side(result, 1, type, "result buffer"));
}

}  // namespace

#define TROUPE_OTHER_FORMS(name, requesting_name, parameter_count, body)                  \
  TROUPE_ENTRY(name##_c, parameter_count, body);                                          \
  TROUPE_FORM(requesting_name, nonblocking, parameter_count, body, MPI_Request* request); \
  TROUPE_FORM(requesting_name##_c, nonblocking, parameter_count, body, MPI_Request* request)

TROUPE_INLINED_ENTRY(MPI_Put, 8, put);
TROUPE_OTHER_FORMS(MPI_Put, MPI_Rput, 8, put);
TROUPE_INLINED_ENTRY(MPI_Get, 8, get);
TROUPE_OTHER_FORMS(MPI_Get, MPI_Rget, 8, get);
TROUPE_INLINED_ENTRY(MPI_Accumulate, 9, accumulate);
TROUPE_OTHER_FORMS(MPI_Accumulate, MPI_Raccumulate, 9, accumulate);
TROUPE_INLINED_ENTRY(MPI_Get_accumulate, 12, get_accumulate);
TROUPE_OTHER_FORMS(MPI_Get_accumulate, MPI_Rget_accumulate, 12, get_accumulate);
TROUPE_INLINED_ENTRY(MPI_Fetch_and_op, 7, fetch_and_op);
TROUPE_INLINED_ENTRY(MPI_Compare_and_swap, 7, compare_and_swap);

}  // namespace troupe::mpi
