// The calls that make a communicator of some of another's members.
#include "collective.h"
#include "communicator/constructors.h"
#include "communicator/sharing.h"
#include "long_wait.h"
#include "runtime/membership.h"

namespace troupe::python {

nb::object split(Form form, Self self, std::optional<std::int64_t> color, int key,
                 Timeout timeout) {
  if (color && *color < 0)
    fail(ErrorClass::argument, "color is {}, but must be 0 or more, or None", *color);
  const auto request = new_collective(form, self, timeout);
  const Communicator& members = self->members;
  const auto own_color = static_cast<std::uint64_t>(color.value_or(0));
  const auto votes = std::make_shared<std::vector<Vote>>(
      members.size(), Vote{own_color, key, color ? members.rank() : Vote::no_color});
  const Context context =
      derive_context(derive_context(members.context(), self->split_count++), own_color);

  request->make_result = [=, parent = self]() -> nb::object {
    if (!color) return nb::none();
    const Communicator& all = parent->members;
    const Communicator part(all.engine(), elect(all.shared_group(), *votes, own_color, all.self()),
                            context);
    Comm child;
    {
      const InEngine in_engine;
      child.channel = Channel::open(
          part, {fmt::format("part {} of {}", *color, parent->name()), parent->terms().circle},
          parent->is_private, parent.get());
    }
    return nb::cast(std::move(child));
  };
  return run_collective(
      *request, form, signature_for("split"), [votes, &running = *request](const Team& team) {
        Operation operation{.collective = Collective::allgather, .output = bytes_of(*votes)};
        operation.input = operation.blocks_of(operation.output, team.size()).of(team.rank());
        return perform(running, team, std::move(operation));
      });
}

// It is not a Request, since it must go on when the communicator has failed.
nb::object shrink(Self self, Timeout timeout) {
  const Communicator& members = self->members;
  Engine& engine = members.engine();
  const auto deadline = timeout ? deadline_after(*timeout) : Engine::never;
  LongWait long_wait("shrink", timeout.has_value(), [&](Needs& needs) {
    needs.push_back(members.need_of(Need::Kind::agreement));
  });
  Comm left;
  while (!left.channel) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    long_wait.look_at_threads();
    const InEngine in_engine;
    if (!self->shrinking) self->shrinking = Process::get().agreements.start(members);
    const Agreement& agreement = *self->shrinking;
    const auto now = Engine::Clock::now();
    if (engine.wait_until([&] { return agreement.is_reached(); }, engine.patience(),
                          std::min(deadline, now + LongWait::turn))) {
      const Communicator survivors = std::exchange(self->shrinking, nullptr)->survivors();
      const std::string name = self->name().starts_with("what is left")
                                   ? self->name()
                                   : "what is left of " + self->name();
      left.channel = Channel::open(survivors, {name, survivors.shared_group()}, self->is_private);
    } else if (long_wait.is_deadlocked()) {
      throw engine.latest_deadlock().error();
    } else if (now >= deadline) {
      fail(ErrorClass::pending,
           "not all that are left of {} have called it; call it again to go on waiting",
           self->name());
    }
  }
  return nb::cast(std::move(left));
}

}  // namespace troupe::python
