#include "boundary.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <nanobind/stl/string.h>

namespace troupe::python {
namespace {

bool has_forked = false;

nb::object exception_type(ErrorClass error_class) {
  using enum ErrorClass;
  const auto own = [](const char* name) -> nb::object {
    return nb::module_::import_("troupe._errors").attr(name);
  };
  switch (error_class) {
    case peer_lost:
      return own("PeerLostError");
    case not_same:
      return own("MismatchError");
    case deadlock:
      return own("DeadlockError");
    case pending:
      return own("TimeoutError");
    case type:
      return nb::borrow(PyExc_TypeError);
    case no_memory:
      return nb::borrow(PyExc_MemoryError);
    case argument:
    case operation:
    case rank:
    case root:
    case tag:
      return nb::borrow(PyExc_ValueError);
    default:
      return own("Error");
  }
}

}  // namespace

bool is_forked_child() {
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
  return has_forked;
}

InEngine::Unchecked InEngine::refuse_forked_child() {
  if (!is_forked_child()) return {};
  fail(ErrorClass::other,
       "this process was forked from one that uses Troupe, and cannot use it too; start it with "
       "multiprocessing's \"spawn\" method");
}

InEngine::InEngine() : InEngine(refuse_forked_child()) {}

InEngine::InEngine(Unchecked /*tag*/) : thread_(PyEval_SaveThread()) {
  held_.emplace(Process::get().engine.progress.lock());
}

InEngine::~InEngine() {
  held_.reset();
  try {
    PyEval_RestoreThread(thread_);
  } catch (const abi::__forced_unwind&) {
    // At its exit Python ends a daemon thread by unwinding it, which a destructor cannot allow.
    for (;;) pause();
  }
}

std::string describe_exception(nb::handle exception) {
  return nb::cast<std::string>(nb::module_::import_("troupe._errors").attr("describe")(exception));
}

void raise(std::string_view call, const Error& error, int lost_rank) {
  if (error.error_class() == ErrorClass::not_same) {
    const InEngine in_engine;
    Process::get()
        .diagnosis.mismatches.latest_finding.clear();  // Or the exit would report it again.
  }
  const nb::object type = exception_type(error.error_class());
  std::string text = error.what();
  if (!text.starts_with(fmt::format("{} on ", call))) text = fmt::format("{}: {}", call, text);
  const nb::object exception = type(nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace")));
  if (error.error_class() == ErrorClass::peer_lost && lost_rank != Failure::nobody)
    exception.attr("rank") = lost_rank;
  PyErr_SetObject(type.ptr(), exception.ptr());
  throw nb::python_error();
}

}  // namespace troupe::python
