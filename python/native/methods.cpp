#include "methods.h"

#include <nanobind/stl/string.h>

namespace troupe::python {
namespace {

// The `get` of a context variable, which follows a call into its asyncio tasks. The stable ABI has
// no C functions for those. It is never released.
constinit nb::handle get_method_call;

auto with_skip_checker(const auto& work) {
  return as_call("an actor's method", [&] {
    const InEngine in_engine;
    return work(Process::get().diagnosis.skips);
  });
}

}  // namespace

MethodCalls::Id current_method_call() { return nb::cast<MethodCalls::Id>(get_method_call()); }

void define_methods(nb::module_& module) {
  const nb::object variable = nb::module_::import_("contextvars")
                                  .attr("ContextVar")("troupe.method_call", nb::arg("default") = 0);
  get_method_call = nb::getattr(variable, "get").release();
  module.attr("method_call") = variable;

  nb::class_<MethodCalls::Mark>(module, "Mark").def("__init__", [](MethodCalls::Mark* self) {
    new (self) MethodCalls::Mark(
        with_skip_checker([](SkipChecker& skips) { return skips.calls.mark_now(); }));
  });
  module.def("check_for_skips",
             [] { with_skip_checker([](SkipChecker& skips) { skips.turn_on(); }); });
  module.def("begin_method_call", [](const std::string& method, MethodCalls::Id first_attempt) {
    return with_skip_checker([&](SkipChecker& skips) {
      return skips.calls.begin(number_for(method) + 1, first_attempt);
    });
  });
  module.def("end_method_call", [](MethodCalls::Id call) {
    with_skip_checker([&](SkipChecker& skips) { skips.calls.end(call); });
  });
  module.def("fail_method_call",
             [](MethodCalls::Id call, const std::string& description, bool names_collective) {
               with_skip_checker([&](SkipChecker& skips) {
                 skips.calls.end_with_exception(call, description, names_collective,
                                                Process::get().engine.progress.now());
                 skips.note_exception();
               });
             });
}

}  // namespace troupe::python
