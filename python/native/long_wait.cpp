#include "long_wait.h"

#include <nanobind/stl/string.h>

namespace troupe::python {

LongWait::LongWait(const char* call, bool has_deadline, std::function<void(Needs&)> list)
    : list_(std::move(list)) {
  const nb::object caller = nb::module_::import_("troupe._caller");
  script_.place.file = nb::cast<std::string>(caller.attr("source_line")());
  script_.is_alone = !has_deadline && nb::cast<bool>(caller.attr("is_alone")());
  const InEngine in_engine;
  Engine& engine = Process::get().engine;
  engine.caller = {call};
  waiter_.emplace(engine.witness().first_waiter, engine.caller, list_).script = &script_;
}

LongWait::~LongWait() {
  if (is_forked_child()) return;
  const InEngine in_engine;
  waiter_.reset();
}

}  // namespace troupe::python
