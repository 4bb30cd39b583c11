#include "runtime/interpreter.h"

#include <dlfcn.h>

#include <future>
#include <thread>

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

}  // namespace

// The engine's lock is held, so this must not wait for the GIL.
void buffer_streams_by_lines() {
  was_python_running = is_python_running();
  if (!was_python_running) return;
  const auto set_buffering = [](void* /*unused*/) {
    run_python(python_to_buffer_by_lines);
    return 0;
  };
  call_python<int>("Py_AddPendingCall", +set_buffering, static_cast<void*>(nullptr));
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

bool has_ended() { return was_python_running && !is_python_running(); }

}  // namespace troupe::interpreter
