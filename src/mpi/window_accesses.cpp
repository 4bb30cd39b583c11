// The RMA operations: put, get, the accumulates and the atomics.
#include "mpi/entry.h"
#include "mpi/window_shortcuts.h"

namespace troupe::mpi {
namespace {

using window::Action;
using Effect = Action::Effect;

// The program's memory on one side of an access.
struct Side {
  Buffer buffer;
  const Datatype* type = nullptr;  // Null if there is no data.
};

Side to_side(Call& call, const void* address, Count count, MPI_Datatype type, const char* noun) {
  const Buffer buffer = call.buffer(address, count, type, noun);
  return {buffer, buffer.size() == 0 ? nullptr : &call.datatype(type)};
}

// The target of an access, and the window that it is in.
class Target {
 public:
  Target(Call& call, MPI_Win handle, int rank, MPI_Aint displacement, Count count,
         MPI_Datatype type)
      : call_(call),
        window_(call.window(handle)),
        rank_(to_destination(rank, window_.members(), "target")) {
    if (count == 0 && TROUPE_IS(type, MPI_DATATYPE_NULL)) return;
    type_ = &call.datatype(type);
    const std::size_t items = to_count(count, "target count");
    if (rank_ != nobody) view_ = window_.locate(rank_, displacement, items, *type_);
  }

  // Checks an accumulate. The origin and the result must be of the target's predefined type.
  Action accumulation(MPI_Op handle, bool fetches, const Side& origin, const Side& result) const {
    Action action{.fetches = fetches, .is_atomic = true};
    const std::optional<ReduceOp> operation = to_predefined_operation(handle);
    if (operation) {
      action.effect = Effect::combine;
      action.operation = *operation;
    } else if (TROUPE_IS(handle, MPI_REPLACE)) {
      action.effect = Effect::replace;
    } else if (!TROUPE_IS(handle, MPI_NO_OP) || !fetches) {
      fail(ErrorClass::operation, "the operation must be predefined, as MPI_SUM is, or {}",
           fetches ? "MPI_REPLACE or MPI_NO_OP" : "MPI_REPLACE");
    }
    if (origin.buffer.size() == 0) action.effect = Effect::none;
    if (view_.size() == 0) return action;
    action.element = element_of(*type_, "target");
    if (action.effect == Effect::combine) predefined_reduction(*operation, action.element);
    require_element(origin, action.element, "origin");
    require_element(result, action.element, "result");
    return action;
  }

  void access(Action action, const Side& origin, const Side& result) const {
    window::PendingOperations::Handle pending;
    if (rank_ != nobody) {
      if (action.effect != Effect::swap_if_equal)
        require_room(origin.buffer, "origin", view_, "target");
      if (action.fetches) require_room(view_, "target", result.buffer, "buffer for it");
      const std::size_t bytes = action.fetches ? view_.size() : origin.buffer.size();
      pending = window_.start(rank_,
                              {action, view_.slice(0, bytes), origin.buffer,
                               result.buffer.slice(0, action.fetches ? bytes : 0)},
                              origin.type, result.type);
    }
    if (!call_.is_blocking()) call_.launch(make<UserAccess>(window_, std::move(pending)));
  }

 private:
  static Element element_of(const Datatype& type, const char* noun) {
    if (type.element()) return *type.element();
    fail(ErrorClass::type, "the {}'s datatype mixes predefined types, but must be made of one",
         noun);
  }
  static void require_element(const Side& side, Element element, const char* noun) {
    if (side.type == nullptr || element_of(*side.type, noun) == element) return;
    const ElementFacts& own = facts_of(*side.type->element());
    const ElementFacts& other = facts_of(element);
    // Two names for one representation, such as MPI_LONG and MPI_AINT, do no harm.
    if (own.representation == other.representation && own.bytes == other.bytes && !own.is_pair())
      return;
    fail(ErrorClass::type, "the {} is of {} and the target of {}, but they must be of one type",
         noun, own.name, other.name);
  }
  static void require_room(const Buffer& data, const char* source, const Buffer& room,
                           const char* destination) {
    if (data.size() <= room.size()) return;
    fail(ErrorClass::truncate, "the {} has {} bytes, but the {} holds {}; pass counts that agree",
         source, data.size(), destination, room.size());
  }

  Call& call_;
  UserWindow& window_;
  int rank_;
  const Datatype* type_ = nullptr;
  Buffer view_;
};

void put(Call& call, const void* address, Count count, MPI_Datatype type, int rank,
         MPI_Aint displacement, Count target_count, MPI_Datatype target_type, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  target.access({Effect::replace}, to_side(call, address, count, type, "origin buffer"), {});
}

void get(Call& call, void* address, Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         Count target_count, MPI_Datatype target_type, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  target.access({.fetches = true}, {}, to_side(call, address, count, type, "origin buffer"));
}

void accumulate(Call& call, const void* address, Count count, MPI_Datatype type, int rank,
                MPI_Aint displacement, Count target_count, MPI_Datatype target_type,
                MPI_Op operation, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  const Side origin = to_side(call, address, count, type, "origin buffer");
  target.access(target.accumulation(operation, false, origin, {}), origin, {});
}

void get_accumulate(Call& call, const void* address, Count count, MPI_Datatype type,
                    void* result_address, Count result_count, MPI_Datatype result_type, int rank,
                    MPI_Aint displacement, Count target_count, MPI_Datatype target_type,
                    MPI_Op operation, MPI_Win window) {
  const Target target(call, window, rank, displacement, target_count, target_type);
  const Side origin = TROUPE_IS(operation, MPI_NO_OP)
                          ? Side()
                          : to_side(call, address, count, type, "origin buffer");
  const Side result = to_side(call, result_address, result_count, result_type, "result buffer");
  target.access(target.accumulation(operation, true, origin, result), origin, result);
}

Element to_element(Call& call, MPI_Datatype handle) {
  const UserDatatype& type = call.datatype(handle);
  if (!type.is_permanent) fail(ErrorClass::type, "the datatype is derived, but must be predefined");
  return type.element().value();
}

void fetch_and_op(Call& call, const void* address, void* result, MPI_Datatype type, int rank,
                  MPI_Aint displacement, MPI_Op operation, MPI_Win window) {
  call.window(window);
  to_element(call, type);
  get_accumulate(call, address, 1, type, result, 1, type, rank, displacement, 1, type, operation,
                 window);
}

void compare_and_swap(Call& call, const void* address, const void* compared, void* result,
                      MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win window) {
  const Target target(call, window, rank, displacement, 1, type);
  const Element element = to_element(call, type);
  const ElementFacts& facts = facts_of(element);
  using enum Representation;
  if (facts.representation != bits && facts.representation != signed_integer &&
      facts.representation != unsigned_integer && facts.representation != logical) {
    fail(ErrorClass::type, "the datatype is {}, but must be an integer, logical or byte type",
         facts.name);
  }
  // An operand this short is copied into the command, so it may live on the stack.
  std::array<std::byte, 32> room;
  const std::span values = std::span(room).first(2 * facts.bytes);
  call.buffer(address, 1, type, "origin buffer").read(0, values.first(facts.bytes));
  call.buffer(compared, 1, type, "compare buffer").read(0, values.last(facts.bytes));
  target.access({Effect::swap_if_equal, true, true, {}, element}, {values},
                to_side(call, result, 1, type, "result buffer"));
}

}  // namespace

#define TROUPE_OTHER_FORMS(name, requesting_name, parameter_count, body)                  \
  TROUPE_ENTRY(name##_c, parameter_count, body);                                          \
  TROUPE_FORM(requesting_name, nonblocking, parameter_count, body, MPI_Request* request); \
  TROUPE_FORM(requesting_name##_c, nonblocking, parameter_count, body, MPI_Request* request)

TROUPE_ENTRY_WITH_SHORTCUT(MPI_Put, 8, shortcut::put, put);
TROUPE_OTHER_FORMS(MPI_Put, MPI_Rput, 8, put);
TROUPE_ENTRY_WITH_SHORTCUT(MPI_Get, 8, shortcut::get, get);
TROUPE_OTHER_FORMS(MPI_Get, MPI_Rget, 8, get);
TROUPE_ENTRY(MPI_Accumulate, 9, accumulate);
TROUPE_OTHER_FORMS(MPI_Accumulate, MPI_Raccumulate, 9, accumulate);
TROUPE_ENTRY(MPI_Get_accumulate, 12, get_accumulate);
TROUPE_OTHER_FORMS(MPI_Get_accumulate, MPI_Rget_accumulate, 12, get_accumulate);
TROUPE_ENTRY_WITH_SHORTCUT(MPI_Fetch_and_op, 7, shortcut::fetch_and_op, fetch_and_op);
TROUPE_ENTRY(MPI_Compare_and_swap, 7, compare_and_swap);

}  // namespace troupe::mpi
