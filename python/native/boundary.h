// Crossing between Python and the engine. No thread waits for the GIL with the engine's lock held.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/process.h"

namespace troupe::python {

namespace nb = nanobind;

// A forked child has the objects, and perhaps a held lock, but no part in any world.
bool is_forked_child();

// Gives up the GIL, and takes the engine's lock.
class InEngine {
 public:
  // For a destructor, which has seen to it that this is no forked child.
  struct Unchecked {};

  InEngine();
  explicit InEngine(Unchecked /*tag*/);
  InEngine(const InEngine&) = delete;
  InEngine& operator=(const InEngine&) = delete;
  ~InEngine();

 private:
  static Unchecked refuse_forked_child();

  PyThreadState* thread_;
  std::optional<EngineLock::Held> held_;
};

// Raises an Error as the Python exception of its class, with `call` before its text.
[[noreturn]] void raise(std::string_view call, const Error& error, int lost_rank = Failure::nobody);

// Such as "ValueError: a bad batch", and short enough to tell other members.
std::string describe_exception(nb::handle exception);

// Runs `work`, and names the call in what it throws.
template <typename Work>
auto as_call(std::string_view call, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    raise(call, error);
  } catch (const std::bad_alloc&) {
    raise(call, as_error(std::current_exception()));
  }
}

// Runs work(process) in the engine.
auto in_engine(std::string_view call, auto work) {
  return as_call(call, [&] {
    // A program that has initialised MPI may have turned the lock off.
    if (!is_forked_child()) Process::get().engine.progress.lock().set_enabled(true);
    const InEngine entered;
    return work(Process::get());
  });
}

}  // namespace troupe::python
