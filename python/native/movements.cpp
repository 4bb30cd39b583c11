// The collectives that move equal parts of arrays without combining them.
#include "array_header.h"
#include "tree_collective.h"

namespace troupe::python {
namespace {

// A broadcast or a scatter. The root first tells the others what they will get.
Task distribute(Request& request, Team team, bool scatters, int root, Metadata metadata) {
  const bool is_root = team.rank() == root;
  ArrayHeader header;
  if (is_root) header.write(metadata);
  if (is_root && !scatters && header.has_room_for(metadata))
    request.input->buffer.read(0, header.after_metadata(metadata.bytes()));
  Operation announcement{
      .collective = Collective::broadcast, .output = header.whole(), .root = root};
  co_await perform(request, team, std::move(announcement));
  if (team.has_failed()) co_return;

  if (!is_root) header.read(metadata);
  if (metadata.contents == Contents::outline)
    co_return co_await receive_distributed_tree(request, team, scatters, root, metadata.bytes());
  if (!request.output_trees.empty()) {
    fail(ErrorClass::not_same, "out is a {}, but the root, rank {}, gives a {}",
         request.output_trees.front().outline().describe(), root, metadata.describe());
  }
  if (!request.output) co_await request.allocate(metadata);
  if (team.has_failed()) co_return;
  const Metadata& own = request.output->metadata();
  if (!own.fits(metadata, scatters ? Fit::same_size : Fit::same_shape)) {
    fail(ErrorClass::not_same, "out is a {}, but the root, rank {}, gives a {}", own.describe(),
         root, metadata.describe());
  }
  const Buffer& output = request.output->buffer;
  if (scatters)
    co_return co_await perform(request, team, operation_on(request, Collective::scatter, root));
  if (header.has_room_for(metadata)) {
    co_await request.await_streams();
    co_return output.write(0, header.after_metadata(output.size()));
  }
  const Buffer data = is_root ? request.input->buffer : output;
  Operation payload{.collective = Collective::broadcast, .output = data, .root = root};
  co_await perform(request, team, std::move(payload));
  if (!team.has_failed()) copy(data, output);
}

nb::object distribute(Form form, Self self, bool scatters, Any x, int root, Any out,
                      Timeout timeout) {
  const int rank = self->members.rank();
  const bool is_root = self->checked_rank(root, "root") == rank;
  if (is_root && x.is_none() && !scatters) x = out;
  if (is_root && is_container(x))
    return distribute_tree(form, self, scatters, x, root, out, timeout);
  const auto request = new_collective(form, self, timeout);
  Metadata metadata;
  if (is_root) {
    metadata = request->input.emplace(x, Array::Use::input).metadata();
    if (scatters) metadata.shape = metadata.shape.part(self->members.size());
    provide_output(*request, out, metadata, scatters ? Fit::same_size : Fit::same_shape);
  } else if (!out.is_none()) {
    request->take_output(out);
  } else {
    const bool has_own_part = scatters && is_list_of_parts(x) && std::cmp_less(rank, nb::len(x));
    request->may_allocate = true;
    request->template_array = has_own_part ? nb::object(x[rank]) : nb::borrow(x);
  }
  return run_collective(*request, form, signature_for(scatters ? "scatter" : "bcast", root),
                        [=, &running = *request](const Team& team) {
                          return distribute(running, team, scatters, root, metadata);
                        });
}

// With no root, an allgather.
nb::object collect(Form form, Self self, Any x, std::optional<int> root, bool concat, Any out,
                   Timeout timeout) {
  if (concat || is_container(x)) return collect_trees(form, self, x, root, concat, out, timeout);
  const auto request = new_collective(form, self, timeout);
  const Metadata& metadata = request->input.emplace(x, Array::Use::input).metadata();
  Metadata whole = metadata;
  whole.shape = metadata.shape.stacked(self->members.size());
  if (!root || root == self->members.rank()) provide_output(*request, out, whole, Fit::same_size);
  const Collective collective = root ? Collective::gather : Collective::allgather;
  return run_collective(*request, form, signature_for(root ? "gather" : "allgather", root),
                        metadata, "", [=, &running = *request](const Team& team) {
                          return perform(running, team, operation_on(running, collective, root));
                        });
}

}  // namespace

nb::object barrier(Form form, Self self, Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  return run_collective(*request, form, signature_for("barrier"),
                        [&running = *request](const Team& team) {
                          return perform(running, team, {.collective = Collective::barrier});
                        });
}

nb::object broadcast(Form form, Self self, Any x, int root, Any out, Timeout timeout) {
  return distribute(form, self, false, x, root, out, timeout);
}

nb::object scatter(Form form, Self self, Any x, int root, Any out, Timeout timeout) {
  return distribute(form, self, true, x, root, out, timeout);
}

nb::object gather(Form form, Self self, Any x, int root, bool concat, Any out, Timeout timeout) {
  return collect(form, self, x, self->checked_rank(root, "root"), concat, out, timeout);
}

nb::object allgather(Form form, Self self, Any x, bool concat, Any out, Timeout timeout) {
  return collect(form, self, x, std::nullopt, concat, out, timeout);
}

nb::object alltoall(Form form, Self self, Any x, Any out, Timeout timeout) {
  if (is_container(x)) return alltoall_trees(form, self, x, out, timeout);
  const auto request = new_collective(form, self, timeout);
  const Metadata& metadata = request->input.emplace(x, Array::Use::input).metadata();
  const CallSignature signature = signature_for("alltoall");
  try {
    metadata.shape.part(self->members.size());
  } catch (const Error& error) {
    return raise_on_all(*request, form, signature, "", error);
  }
  provide_output(*request, out, metadata, Fit::same_shape);
  return run_collective(
      *request, form, signature, metadata, "", [&running = *request](const Team& team) {
        return perform(running, team, operation_on(running, Collective::alltoall));
      });
}

}  // namespace troupe::python
