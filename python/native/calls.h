// The calls of a Python communicator. Each checks its arguments, and runs a Request.
#pragma once

#include <string_view>

#include "request.h"

namespace troupe::python {

// The name that the caller used, and whether that is the one without an "i".
struct Form {
  const char* name;
  bool is_blocking;
  bool* has_begun = nullptr;  // A collective sets it on taking its place in the order.
};

using Self = const std::shared_ptr<Channel>&;
using Any = nb::handle;

nb::object send(Form form, Self self, Any x, int dest, int tag, Timeout timeout);
nb::object receive(Form form, Self self, std::optional<int> source, int tag, Any out,
                   Timeout timeout);
nb::object send_and_receive(Form form, Self self, Any x, int dest, std::optional<int> source,
                            int tag, Any out, Timeout timeout);

nb::object barrier(Form form, Self self, Timeout timeout);
nb::object broadcast(Form form, Self self, Any x, int root, Any out, Timeout timeout);
nb::object scatter(Form form, Self self, Any x, int root, Any out, Timeout timeout);
nb::object gather(Form form, Self self, Any x, int root, bool concat, Any out, Timeout timeout);
nb::object allgather(Form form, Self self, Any x, bool concat, Any out, Timeout timeout);
nb::object alltoall(Form form, Self self, Any x, Any out, Timeout timeout);
nb::object reduce(Form form, Self self, Any x, std::string_view op, int root, Any out,
                  Timeout timeout);
nb::object allreduce(Form form, Self self, Any x, std::string_view op, Any out, Timeout timeout);
nb::object reduce_scatter(Form form, Self self, Any x, std::string_view op, Any out,
                          Timeout timeout);
nb::object split(Form form, Self self, std::optional<std::int64_t> color, int key, Timeout timeout);
nb::object duplicate(Form form, Self self, Timeout timeout);
nb::object shrink(Self self, Timeout timeout);

// These have no "i" form, since what a rank does next depends on the unpickling.
nb::object send_object(Form form, Self self, Any object, int dest, int tag, Timeout timeout);
nb::object receive_object(Form form, Self self, std::optional<int> source, int tag,
                          Timeout timeout);
nb::object broadcast_object(Form form, Self self, Any object, int root, Timeout timeout);
nb::object allgather_object(Form form, Self self, Any object, Timeout timeout);
// The Exchange of _objects.py, for one of those calls.
nb::object new_exchange(Form form, Self self);

inline Buffer buffer_of(const std::string& bytes) { return {bytes.data(), bytes.size()}; }

// For a collective that has raised `exception` before it began. The others may have begun theirs,
// so a barrier takes its place, which does no harm if all refuse and otherwise fails the
// communicator.
void refuse(const char* call, Self self, nb::handle exception);

// The object that Python sees as troupe.Communicator.
struct Comm {
  std::shared_ptr<Channel> channel;
};

}  // namespace troupe::python
