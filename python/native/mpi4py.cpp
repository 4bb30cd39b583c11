#include "mpi4py.h"

#include <nanobind/stl/optional.h>

#include <map>
#include <vector>

namespace troupe::python {
namespace {

// By handle, under the GIL.
std::map<std::uint32_t, nb::weakref>& given_objects() {
  static auto& objects = *new std::map<std::uint32_t, nb::weakref>;
  return objects;
}

// Returns whether the handle is free now.
bool free_if_closed(HandleTable& handles, std::uint32_t handle) {
  auto* found = handles.find<UserCommunicator>(handle);
  if (found == nullptr) return true;
  if (found->world().state != World::State::closed) return false;
  const Reference<UserCommunicator> communicator(*found);
  try {
    communicator->attributes.clear(*communicator);  // Libraries keep their duplicates there.
  } catch (const Error&) {
    return false;  // As when MPI_Comm_free fails.
  }
  // Another thread may have freed it during the callbacks.
  if (handles.find<UserCommunicator>(handle) != nullptr) handles.release(*communicator);
  return true;
}

}  // namespace

nb::object to_mpi4py(Channel& channel) {
  if (channel.mpi4py) return channel.mpi4py;
  const nb::object adopt = nb::module_::import_("troupe._mpi4py").attr("adopter")();
  const auto handle = in_engine("mpi4py", [&](Process& process) -> std::optional<int> {
    process.require_running();
    if (channel.for_mpi.context() == process.everyone().context()) return std::nullopt;
    return static_cast<int>(process.handles.publish(*make<UserCommunicator>(
        channel.for_mpi, process.error_handler(ErrorHandler::Action::return_code),
        CommunicatorRecord::Options{channel.name(), channel.record_options().failure_scope})));
  });
  channel.mpi4py = adopt(handle);
  if (handle) {
    given_objects().insert_or_assign(static_cast<std::uint32_t>(*handle),
                                     nb::weakref(nb::handle(channel.mpi4py)));
  }
  return channel.mpi4py;
}

void free_unused_handles() {
  std::vector<std::uint32_t> unused;
  for (const auto& [handle, object] : given_objects()) {
    if (object().is_none()) unused.push_back(handle);
  }
  if (unused.empty()) return;
  in_engine("joining a world", [&](Process& process) {
    std::erase_if(unused,
                  [&](std::uint32_t handle) { return !free_if_closed(process.handles, handle); });
  });
  for (const std::uint32_t handle : unused) given_objects().erase(handle);
}

}  // namespace troupe::python
