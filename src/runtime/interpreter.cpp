#include "runtime/interpreter.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "base/system.h"

namespace troupe::interpreter {
namespace {

// The program may have put anything in place of its streams, or closed them. `exec` keeps these
// names out of the program's.
constexpr const char* python_to_buffer_by_lines = R"(exec('''
import contextlib, sys
for stream in sys.__stdout__, sys.__stderr__, sys.stdout, sys.stderr:
    with contextlib.suppress(Exception):
        stream.reconfigure(line_buffering=True)
''', {}))";
constexpr const char* python_to_flush = R"(exec('''
import contextlib, sys
for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
    with contextlib.suppress(Exception):
        stream.flush()
''', {}))";

// Libraries call the hook too, but for exceptions that have not reached the program's first frame.
constexpr const char* python_to_limit_wait = R"(exec('''
import os, sys, threading
def end_if_held_up():
    children = getattr(sys.modules.get("multiprocessing"), "active_children", list)()
    if any(not t.daemon and t is not threading.main_thread() for t in threading.enumerate() + children):
        os._exit(1)
def hook(kind, error, trace, earlier=sys.excepthook):
    earlier(kind, error, trace)
    is_last = trace and not trace.tb_frame.f_back and not (sys.flags.inspect or hasattr(sys, "ps1"))
    if is_last and threading.current_thread() is threading.main_thread():
        os.putenv("_TROUPE_UNCAUGHT_IN", str(os.getpid()))
        timer = threading.Timer(3, end_if_held_up)
        timer.daemon = True
        timer.start()
sys.excepthook = hook
''', {}))";

bool was_python_running = false;

template <typename Result, typename... Arguments>
Result call_python(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

bool is_python_running() {
  return dlsym(RTLD_DEFAULT, "Py_IsInitialized") != nullptr &&
         call_python<int>("Py_IsInitialized") != 0;
}

void run_python(const char* source) {
  call_python<int>("PyRun_SimpleStringFlags", source, static_cast<void*>(nullptr));
}

// Has Python run the source before its main thread's next statement. The engine's lock is held, so
// this must not wait for the GIL.
void run_python_soon(const char* source) {
  const auto run = [](void* text) {
    run_python(static_cast<const char*>(text));
    return 0;
  };
  call_python<int>("Py_AddPendingCall", +run, source);
}

}  // namespace

void buffer_streams_by_lines() {
  was_python_running = is_python_running();
  if (was_python_running) run_python_soon(python_to_buffer_by_lines);
}

void update_environment(std::span<const char* const> names) {
  if (!is_python_running()) return;
  std::string& source = *new std::string;  // Python runs it later.
  for (const std::string name : names) {
    const std::string_view value = environment_value(name.c_str());
    source += "__import__('os').environ.";
    source += value.empty() ? fmt::format("pop({:?}, None)\n", name)
                            : fmt::format("update({{{:?}: {:?}}})\n", name, value);
  }
  run_python_soon(source.c_str());
}

void limit_wait_for_threads() {
  if (is_python_running()) run_python_soon(python_to_limit_wait);
}

void flush_streams() {
  if (!is_python_running()) return;
  if (call_python<int>("PyGILState_Check") != 0) call_python<void*>("PyEval_SaveThread");
  // It keeps the GIL, so that no other thread of the program's goes on.
  std::packaged_task<void()> flush([] {
    call_python<int>("PyGILState_Ensure");
    run_python(python_to_flush);
  });
  const std::future<void> done = flush.get_future();
  try {
    std::thread(std::move(flush)).detach();
    done.wait_for(std::chrono::seconds(1));
  } catch (const std::system_error&) {
    return;  // Only an unfinished line is lost.
  }
}

// The hook records it in an environment variable, since nothing else outlasts the interpreter.
bool has_had_uncaught_exception() {
  return environment_value("_TROUPE_UNCAUGHT_IN") == std::to_string(getpid());
}

bool has_ended() { return was_python_running && !is_python_running(); }

}  // namespace troupe::interpreter
