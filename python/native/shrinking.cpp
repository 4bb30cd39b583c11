#include "calls.h"
#include "long_wait.h"
#include "runtime/membership.h"

namespace troupe::python {

// It is no Job, since it must go on when the communicator has failed.
nb::object shrink(Self self, Timeout timeout) {
  const Communicator& members = self->members;
  Engine& engine = members.engine();
  const auto deadline = timeout ? deadline_after(*timeout) : Engine::never;
  const LongWait long_wait("shrink", timeout.has_value(), [&](Needs& needs) {
    needs.push_back(members.need_of(Need::Kind::agreement));
  });
  Comm left;
  while (!left.channel) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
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
