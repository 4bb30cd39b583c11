// The collectives that move arrays without combining them.
#include "collective_call.h"
#include "letter.h"

namespace troupe::python {
namespace {

using collectives::Pattern;

// The root's block from or to every rank, as NCCL would be given it.
Plan plan_rooted(bool gathers, const Team& team, const Buffer& own, const Blocks& all, int root) {
  Pattern pattern;
  const auto add = [&](bool sends, int rank, const Buffer& buffer) {
    sends ? pattern.sends.push_back({rank, buffer}) : pattern.receives.push_back({rank, buffer});
  };
  add(gathers, root, own);
  for (int rank = 0; team.rank() == root && rank < team.size(); ++rank)
    add(!gathers, rank, all.of(rank));
  return plans::exchange(gathers ? "gather" : "scatter", pattern, team.rank());
}

// A broadcast or a scatter: the root first tells the others what they will get.
Task hand_out(Job& job, Team team, bool scatters, int root, Label label) {
  const bool is_root = team.rank() == root;
  Letter letter;
  if (is_root) letter.write(label);
  if (is_root && !scatters && letter.has_room_for(label))
    job.input->buffer.read(0, letter.after_label(label.bytes()));
  co_await collectives::broadcast(team, letter.whole(), root);
  if (team.has_failed()) co_return;

  if (!is_root) letter.read(label);
  if (!job.output) co_await job.allocate(label);
  if (team.has_failed()) co_return;
  const Label& own = job.output->label();
  if (scatters ? own.dtype != label.dtype || own.bytes() != label.bytes() : !own.fits(label)) {
    fail(ErrorClass::not_same, "out is a {}, but the root, rank {}, gives a {}", own.describe(),
         root, label.describe());
  }
  const Buffer& output = job.output->buffer;
  co_await job.await_streams();
  if (!scatters && letter.has_room_for(label))
    co_return output.write(0, letter.after_label(output.size()));

  const Buffer source = is_root ? job.input->buffer : scatters ? Buffer() : output;
  const Blocks all = Blocks::equal(source, output.size());
  const auto make_plan = [&] {
    return scatters ? plan_rooted(false, team, output, all, root) : plans::broadcast(source, root);
  };
  const auto on_host = [&](const Team& everyone) {
    return scatters ? collectives::scatter(everyone, all, output, root)
                    : collectives::broadcast(everyone, source, root);
  };
  co_await route(job, team, scatters ? all.offset_of(team.size()) : output.size(), make_plan,
                 on_host);
  if (!scatters && !team.has_failed()) copy(source, output);
}

nb::object hand_out(Form form, Self self, bool scatters, Any x, int root, Any out,
                    Timeout timeout) {
  const auto job = new_collective(form, self, timeout);
  Label label;
  if (self->checked_rank(root, "root") == self->members.rank()) {
    label = job->input.emplace(x.is_none() && !scatters ? out : x, Array::Use::input).label();
    if (scatters) label.shape = label.shape.part(self->members.size());
    provide_output(*job, out, label, scatters ? Fit::same_size : Fit::same_shape);
  } else if (!out.is_none()) {
    job->output.emplace(out, Array::Use::output);
  } else {
    job->may_allocate = true;
    job->template_array = nb::borrow(x);
  }
  return run_collective(*job, form, {.call = scatters ? "scatter" : "bcast", .root = root},
                        [=, &running = *job](const Team& team) {
                          return hand_out(running, team, scatters, root, label);
                        });
}

// With no root, an allgather.
Task collect(Job& job, Team team, std::optional<int> root) {
  const Buffer& own = job.input->buffer;
  const Buffer whole = job.output ? job.output->buffer : Buffer();
  const Blocks all = Blocks::equal(whole, own.size());
  const auto make_plan = [&] {
    return root ? plan_rooted(true, team, own, all, *root) : plans::allgather(own, whole);
  };
  const auto on_host = [&](const Team& everyone) {
    return root ? collectives::gather(everyone, own, all, *root)
                : collectives::allgather(everyone, own, all);
  };
  co_await route(job, team, all.offset_of(team.size()), make_plan, on_host);
}

nb::object collect(Form form, Self self, Any x, std::optional<int> root, Any out, Timeout timeout) {
  const auto job = new_collective(form, self, timeout);
  const Label& label = job->input.emplace(x, Array::Use::input).label();
  Label whole = label;
  whole.shape = label.shape.stacked(self->members.size());
  if (!root || root == self->members.rank()) provide_output(*job, out, whole, Fit::same_size);
  return run_collective(
      *job, form, {root ? "gather" : "allgather", &label, "", root},
      [root, &running = *job](const Team& team) { return collect(running, team, root); });
}

Task exchange_parts(Job& job, Team team) {
  const Buffer& input = job.input->buffer;
  const Blocks from = Blocks::equal(input, input.size() / static_cast<std::size_t>(team.size()));
  const Blocks to = from.over(job.output->buffer);
  const auto make_plan = [&] {
    Pattern pattern{.is_in_place = input == job.output->buffer};
    for (int rank = 0; rank < team.size(); ++rank) {
      pattern.sends.push_back({rank, from.of(rank)});
      pattern.receives.push_back({rank, to.of(rank)});
    }
    return plans::exchange("alltoall", pattern, team.rank());
  };
  const auto on_host = [&](const Team& everyone) {
    return collectives::alltoall(everyone, from, to);
  };
  co_await route(job, team, input.size(), make_plan, on_host);
}

}  // namespace

nb::object barrier(Form form, Self self, Timeout timeout) {
  return run_collective(*new_collective(form, self, timeout), form, {"barrier"},
                        collectives::barrier);
}

nb::object broadcast(Form form, Self self, Any x, int root, Any out, Timeout timeout) {
  return hand_out(form, self, false, x, root, out, timeout);
}

nb::object scatter(Form form, Self self, Any x, int root, Any out, Timeout timeout) {
  return hand_out(form, self, true, x, root, out, timeout);
}

nb::object gather(Form form, Self self, Any x, int root, Any out, Timeout timeout) {
  return collect(form, self, x, self->checked_rank(root, "root"), out, timeout);
}

nb::object allgather(Form form, Self self, Any x, Any out, Timeout timeout) {
  return collect(form, self, x, std::nullopt, out, timeout);
}

nb::object alltoall(Form form, Self self, Any x, Any out, Timeout timeout) {
  const auto job = new_collective(form, self, timeout);
  const Label& label = job->input.emplace(x, Array::Use::input).label();
  try {
    label.shape.part(self->members.size());
  } catch (const Error& error) {
    return refuse_together(*job, form, {"alltoall", &label}, error);
  }
  provide_output(*job, out, label, Fit::same_shape);
  return run_collective(*job, form, {"alltoall", &label}, [&running = *job](const Team& team) {
    return exchange_parts(running, team);
  });
}

}  // namespace troupe::python
