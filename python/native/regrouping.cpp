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
  const auto entries = std::make_shared<std::vector<SplitEntry>>(
      members.size(), SplitEntry{own_color, key, color ? members.rank() : SplitEntry::no_color});
  const Context context =
      derive_context(derive_context(members.context(), self->split_count++), own_color);

  request->make_result = [=, parent = self]() -> nb::object {
    if (!color) return nb::none();
    const Communicator& all = parent->members;
    const Communicator part(all.world(), group_of_color(all.shared_group(), *entries, own_color),
                            context);
    Comm child;
    {
      const InEngine in_engine;
      child.channel = Channel::open(part,
                                    {fmt::format("part {} of {}", *color, parent->name()),
                                     parent->record_options().failure_scope},
                                    parent->is_private, parent.get());
    }
    return nb::cast(std::move(child));
  };
  return run_collective(
      *request, form, signature_for("split"), [entries, &running = *request](const Team& team) {
        Operation operation{.collective = Collective::allgather, .output = bytes_of(*entries)};
        operation.input = operation.blocks_of(operation.output, team.size()).of(team.rank());
        return perform(running, team, std::move(operation));
      });
}

nb::object duplicate(Form form, Self self, Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  const Context context =
      derive_context(derive_context(self->members.context(), self->split_count++), 0);
  request->make_result = [context, parent = self] {
    const Communicator same(parent->members.world(), parent->members.shared_group(), context);
    Comm child;
    {
      const InEngine in_engine;
      child.channel = Channel::open(
          same, {"a duplicate of " + parent->name(), parent->record_options().failure_scope},
          parent->is_private, parent.get());
    }
    return nb::cast(std::move(child));
  };
  return run_collective(*request, form, signature_for("dup"),
                        [&running = *request](const Team& team) {
                          return perform(running, team, {.collective = Collective::barrier});
                        });
}

// It is not a Request, since it must go on when the communicator has failed.
nb::object shrink(Self self, Timeout timeout) {
  const Communicator& members = self->members;
  Engine& engine = members.engine();
  const auto deadline = timeout ? deadline_after(*timeout) : never;
  LongWait long_wait("shrink", timeout.has_value(), [&](Dependencies& dependencies) {
    dependencies.push_back(members.dependency_on(Dependency::Kind::agreement));
  });
  Comm left;
  while (!left.channel) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    long_wait.look_at_threads();
    const InEngine in_engine;
    if (!self->shrinking) self->shrinking = Process::get().agreements.start(members);
    const Agreement& agreement = *self->shrinking;
    const auto now = engine.progress.now();
    if (engine.progress.wait_until([&] { return agreement.is_reached(); },
                                   engine.progress.wait_policy(),
                                   std::min(deadline, now + LongWait::turn))) {
      const Communicator survivors = std::exchange(self->shrinking, nullptr)->survivors();
      const std::string name = self->name().starts_with("what is left")
                                   ? self->name()
                                   : "what is left of " + self->name();
      left.channel = Channel::open(survivors, {name, survivors.shared_group()}, self->is_private);
      left.channel->is_whole_world = self->is_whole_world;
    } else if (long_wait.is_deadlocked()) {
      throw engine.progress.latest_deadlock.error();
    } else if (now >= deadline) {
      fail(ErrorClass::pending,
           "not all that are left of {} have called it; call it again to go on waiting",
           self->name());
    }
  }
  nb::object result = nb::cast(std::move(left));
  if (self->is_whole_world) nb::module_::import_("troupe._worlds").attr("note_shrink")(result);
  return result;
}

}  // namespace troupe::python
