// The functions of troupe.h.
#include <troupe.h>

#include "mpi/entry.h"
#include "runtime/membership.h"

struct troupe_member {
  troupe::Membership membership;
  std::uintptr_t handle = 0;  // Of its communicator, unless that is MPI_COMM_WORLD.
};

namespace troupe::mpi {
namespace {

// There may be no communicator yet, whose handler could take an error.
int enter_without_handler(const char* name, auto body) {
  return enter(name, [&](Call& call) {
    try {
      return body(call.process);
    } catch (...) {
      return call.code_for(std::current_exception());
    }
  });
}

}  // namespace

extern "C" int troupe_create_member(troupe_member** member) {
  return enter_without_handler("troupe_create_member", [&](Process& process) {
    troupe_member*& result = output(member, "member");
    result = new troupe_member{Membership(process)};
    return MPI_SUCCESS;
  });
}

extern "C" const char* troupe_card(const troupe_member* member) {
  return member == nullptr ? "" : member->membership.card().c_str();
}

extern "C" int troupe_join(troupe_member* member, int size, const char* const cards[],
                           double timeout, MPI_Comm* comm) {
  return enter_without_handler("troupe_join", [&](Process& process) -> int {
    Membership& membership = output(member, "member").membership;
    MPI_Comm& result = output(comm, "communicator") = MPI_COMM_NULL;
    const auto deadline = deadline_after(timeout);
    std::vector<std::string> texts;
    for (const char* card : to_array(cards, size, "cards"))
      texts.emplace_back(to_text(card, "card"));
    if (!membership.join(texts)) return TROUPE_EXCHANGE_AGAIN;
    membership.await_others(deadline);

    process.require_connected();
    result = MPI_COMM_WORLD;
    if (process.is_first_world(membership.world())) return MPI_SUCCESS;
    result = publish(*make<UserCommunicator>(membership.everyone(),
                                             process.error_handler(ErrorHandler::Action::end_job),
                                             CommunicatorRecord::Options()));
    member->handle = number_of(result);
    return MPI_SUCCESS;
  });
}

extern "C" int troupe_leave(troupe_member** member, double timeout) {
  return enter_without_handler("troupe_leave", [&](Process& process) {
    const auto deadline = deadline_after(timeout);
    const std::unique_ptr<troupe_member> owned(std::exchange(output(member, "member"), nullptr));
    if (!owned) return MPI_SUCCESS;
    if (auto* given = process.handles.find<UserCommunicator>(owned->handle)) {
      given->attributes.clear(*given);
      process.handles.release(*given);
    }
    owned->membership.leave(deadline);
    return MPI_SUCCESS;
  });
}

}  // namespace troupe::mpi
