#include "long_wait.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <vector>

namespace troupe::python {
namespace {

constexpr std::chrono::milliseconds time_between_looks{250};
// One look does not see all threads at one moment, so it can miss one that wakes another.
constexpr int quiet_looks_needed = 2;

}  // namespace

LongWait::LongWait(const char* call, bool has_deadline, std::function<void(Dependencies&)> list)
    : list_(std::move(list)) {
  const nb::object caller = nb::module_::import_("troupe._caller");
  script_.place.file = nb::cast<std::string>(caller.attr("source_line")());
  next_look_ = std::chrono::steady_clock::now() + time_between_looks;
  is_only_python_thread_ = !has_deadline && nb::cast<bool>(caller.attr("is_alone")());
  const InEngine in_engine;
  Engine& engine = Process::get().engine;
  engine.progress.caller = {call};
  waiter_.emplace(engine.progress.first_waiter, engine.progress.caller, list_).script = &script_;
}

void LongWait::look_at_threads() {
  if (!is_only_python_thread_ || script_.is_alone || std::chrono::steady_clock::now() < next_look_)
    return;
  next_look_ = std::chrono::steady_clock::now() + time_between_looks;
  std::vector<Thread> active;
  {
    const InEngine in_engine;
    active = Process::get().active_program_threads();
  }
  const nb::object could_call = nb::module_::import_("troupe._caller").attr("could_call");
  const bool is_quiet = !active.empty() && std::ranges::none_of(active, [&](const Thread& thread) {
    return nb::cast<bool>(could_call(thread.id, nb::bytes(thread.name.c_str())));
  });
  quiet_looks_ = is_quiet ? quiet_looks_ + 1 : 0;
  const InEngine in_engine;
  script_.is_alone = quiet_looks_ >= quiet_looks_needed;
}

LongWait::~LongWait() {
  if (is_forked_child()) return;
  const InEngine in_engine(InEngine::Unchecked{});
  waiter_.reset();
}

}  // namespace troupe::python
