// Making communicators.
#include "communicator/constructors.h"
#include "communicator/hardware.h"
#include "mpi/comparison.h"
#include "mpi/entry.h"
#include "mpi/new_communicator.h"
#include "mpi/process_sets.h"
#include "mpi/subjects.h"
#include "runtime/bridge_world.h"

namespace troupe::mpi {
namespace {

using Color = std::optional<std::uint64_t>;
constexpr const char* resource_key = "mpi_hw_resource_type";

void duplicate_with_info(Call& call, MPI_Comm comm, MPI_Info info, MPI_Comm* handle) {
  UserCommunicator& parent = call.communicator(comm);
  call.begin_collective(parent, true);
  UserCommunicator& child = *NewCommunicator(handle).give(parent, duplicate(parent));
  child.topology = parent.topology;
  try {
    take_hints(child, info);
    parent.attributes.copy_to(child.attributes, parent);
  } catch (const Error&) {
    *handle = MPI_COMM_NULL;
    child.attributes.clear(child);
    call.process.handles.release(child);
    throw;
  }
}

void duplicate_plainly(Call& call, MPI_Comm comm, MPI_Comm* handle) {
  duplicate_with_info(call, comm, MPI_INFO_NULL, handle);
}

// Duplicating needs no communication, so the request is complete from the start.
void start_duplicate_with_info(Call& call, MPI_Comm comm, MPI_Info info, MPI_Comm* handle,
                               MPI_Request* request) {
  UserCommunicator& parent = call.communicator(comm);
  call.begin_collective(parent, true);
  call.take_form(Form::nonblocking, &output(request, "request"));
  duplicate_with_info(call, comm, info, handle);
  call.launch(make<UserRequest>(parent));
}

void start_duplicate(Call& call, MPI_Comm comm, MPI_Comm* handle, MPI_Request* request) {
  start_duplicate_with_info(call, comm, MPI_INFO_NULL, handle, request);
}

void split_by_color(Call& call, MPI_Comm comm, int color, int key, MPI_Comm* handle) {
  UserCommunicator& parent = call.communicator(comm);
  call.begin_collective(parent, true);
  const NewCommunicator created(handle);
  if (color < 0 && color != MPI_UNDEFINED)
    fail(ErrorClass::argument, "the color is {}, but must be 0 or more, or MPI_UNDEFINED", color);
  created.give(parent, split(parent, color < 0 ? std::nullopt : Color(color), key));
}

Color color_of_resource(Call& call, const Communicator& parent, const std::string& kind) {
  if (kind == "mpi_shared_memory") return parent.world().node_of(this_process);
  return color_of_part(parent, call.process.own_parts(), kind);
}

// A process set is the whole world, or one process.
Color color_of_set(const Group& set, const Communicator& parent) {
  const Member* first = parent.world().find(set.peer(0));
  return first != nullptr ? first->rank : 0;
}

void split_by_type(Call& call, MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm* handle) {
  UserCommunicator& parent = call.communicator(comm);
  call.begin_collective(parent, true);
  const NewCommunicator created(handle);
  const std::string* asked = to_hints(info).find(resource_key);
  const std::string* set_name = to_hints(info).find("mpi_pset_name");
  // A rank that passes MPI_UNDEFINED cannot know whether the others need this exchange.
  const char* dividing = largest_dividing_kind(parent, type == MPI_COMM_TYPE_HW_UNGUIDED
                                                           ? call.process.own_parts()
                                                           : std::vector<Topology::Part>());
  std::string kind;
  Color color;
  if (type == MPI_COMM_TYPE_SHARED) {
    kind = "mpi_shared_memory";
  } else if (type == MPI_COMM_TYPE_HW_UNGUIDED) {
    if (dividing != nullptr) kind = std::string("hwloc://") + dividing;
  } else if (type == MPI_COMM_TYPE_RESOURCE_GUIDED && set_name != nullptr) {
    if (const auto set = find_process_set(call.process, set_name->c_str()))
      color = color_of_set(*set, parent);
  } else if (type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED) {
    if (asked != nullptr) kind = *asked;
  } else if (type != MPI_UNDEFINED) {
    fail(ErrorClass::argument,
         "the split type is {}, but must be one of the MPI_COMM_TYPE_ constants, or MPI_UNDEFINED",
         type);
  }
  if (!kind.empty()) color = color_of_resource(call, parent, kind);
  if (UserCommunicator* child = created.give(parent, split(parent, color, key))) {
    take_hints(*child, info);
    if (!kind.empty()) child->hints.set(resource_key, kind);
    if (type == MPI_COMM_TYPE_HW_UNGUIDED && !TROUPE_IS(info, MPI_INFO_NULL))
      to_info(info).set(resource_key, kind);
  }
}

const std::shared_ptr<const Group>& to_subgroup(MPI_Group group, const Communicator& parent) {
  const auto& members = to_group(group).members;
  if (!is_subset(*members, parent.group()))
    fail(ErrorClass::group, "the group has a process that is not in the communicator");
  return members;
}

void create_from_parent(Call& call, MPI_Comm comm, MPI_Group group, MPI_Comm* handle) {
  UserCommunicator& parent = call.communicator(comm);
  call.begin_collective(parent, true);
  NewCommunicator(handle).give(parent, create(parent, to_subgroup(group, parent)));
}

void create_within_parent(Call& call, MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* handle) {
  const UserCommunicator& parent = call.intracommunicator(comm);
  const NewCommunicator created(handle);
  const auto& members = to_subgroup(group, parent);
  const Context name = derive_context(internal_context(parent.context(), InternalUse::group),
                                      static_cast<std::uint64_t>(to_send_tag(tag)));
  if (members->own_rank() != Group::no_rank)
    created.give(parent,
                 create_among(parent.world(), members, name, parent.options_for_dependant()));
}

// There is no parent, so the new communicator's error handler takes the call's errors.
ErrorHandler& raise_errors_on_new_handler(Call& call, MPI_Errhandler handle) {
  ErrorHandler& handler =
      to_error_handler_for(Object::Kind::communicator,
                           TROUPE_IS(handle, MPI_ERRHANDLER_NULL) ? MPI_ERRORS_ARE_FATAL : handle);
  call.raise_errors_on(*make<UserCommunicator>(
      Communicator(call.process.engine.worlds.none(), to_group(MPI_GROUP_EMPTY).members, 0),
      handler));
  return handler;
}

// The arguments that the two constructors from groups share.
struct GroupArguments {
  GroupArguments(Call& call, MPI_Errhandler handle, MPI_Group group_handle, const char* tag)
      : handler(raise_errors_on_new_handler(call, handle)),
        group(to_group(group_handle)),
        name(context_named(to_text(tag, "tag"))) {}

  bool is_member() const { return group.members->own_rank() != Group::no_rank; }
  Communicator create(Process& process) const {
    process.reach(*group.members);
    return create_among(process.world_of(group.members->peers(), group.origin), group.members,
                        name);
  }

  ErrorHandler& handler;
  const UserGroup& group;
  Context name;
};

void create_from_group(Call& call, MPI_Group group, const char* tag, MPI_Info info,
                       MPI_Errhandler handler, MPI_Comm* handle) {
  const GroupArguments own(call, handler, group, tag);
  const NewCommunicator created(handle);
  if (!own.is_member()) return;
  take_hints(created.give(own.create(call.process), own.handler, own.group.session), info);
}

void join_groups(Call& call, MPI_Group local_group, int leader, MPI_Group remote_group,
                 int remote_leader, const char* tag, MPI_Info info, MPI_Errhandler handler,
                 MPI_Comm* handle) {
  const GroupArguments own(call, handler, local_group, tag);
  const NewCommunicator created(handle);
  const Group& remote = *to_group(remote_group).members;
  if (!own.is_member() || (remote.size() == 0 && own.group.members->own_rank() == leader)) return;
  Bridge bridge{.name = internal_context(own.name, InternalUse::bridge)};
  call.process.reach(remote);
  if (to_rank(leader, *own.group.members, "local leader") == own.group.members->own_rank()) {
    const PeerId other = remote.peer(to_rank(remote_leader, remote, "remote leader"));
    // Both leaders must choose the same world, whichever their groups came from.
    bridge.remote_leader = &call.process.world_of({other}).member(other);
  }
  Communicator local = own.create(call.process);
  take_hints(created.give(join_groups_of_any_worlds(call.process, local, leader, bridge),
                          own.handler, own.group.session),
             info);
}

void join_communicators(Call& call, MPI_Comm local_comm, int leader, MPI_Comm peer_comm,
                        int remote_leader, int tag, MPI_Comm* handle) {
  UserCommunicator& local = call.intracommunicator(local_comm);
  call.begin_collective(local, true);
  const NewCommunicator created(handle);
  Bridge bridge{};
  if (to_rank(leader, local.group(), "local leader") == local.rank()) {
    const Communicator& peers = to_communicator(peer_comm);
    bridge = {derive_context(internal_context(peers.context(), InternalUse::bridge),
                             static_cast<std::uint64_t>(to_send_tag(tag))),
              &peers.partner(to_rank(remote_leader, peers.partners(), "remote leader")),
              peers.options_for_dependant()};
  }
  created.give(local, join_groups_of_any_worlds(call.process, local, leader, bridge));
}

void merge_groups(Call& call, MPI_Comm comm, int is_high, MPI_Comm* handle) {
  UserCommunicator& parent = call.intercommunicator(comm);
  call.begin_collective(parent, true);
  NewCommunicator(handle).give(parent, merge(parent, is_high != 0));
}

}  // namespace

TROUPE_ENTRY(MPI_Comm_dup, 2, duplicate_plainly);
TROUPE_ENTRY(MPI_Comm_dup_with_info, 3, duplicate_with_info);
TROUPE_ENTRY(MPI_Comm_idup, 3, start_duplicate);
TROUPE_ENTRY(MPI_Comm_idup_with_info, 4, start_duplicate_with_info);
TROUPE_ENTRY(MPI_Comm_split, 4, split_by_color);
TROUPE_ENTRY(MPI_Comm_split_type, 5, split_by_type);
TROUPE_ENTRY(MPI_Comm_create, 3, create_from_parent);
TROUPE_ENTRY(MPI_Comm_create_group, 4, create_within_parent);
TROUPE_ENTRY(MPI_Comm_create_from_group, 5, create_from_group);
TROUPE_ENTRY(MPI_Intercomm_create, 6, join_communicators);
TROUPE_ENTRY(MPI_Intercomm_create_from_groups, 8, join_groups);
TROUPE_ENTRY(MPI_Intercomm_merge, 3, merge_groups);

}  // namespace troupe::mpi
