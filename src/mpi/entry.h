// How a C function of the standard is made from a C++ body.
//
//   void barrier(Call& call, MPI_Comm comm) { ... }
//   TROUPE_ENTRY(MPI_Barrier, 1, barrier);
//
// defines PMPI_Barrier, with the one parameter that mpi.h gives it, and MPI_Barrier as a weak
// alias. It takes the engine's lock, runs the body, and turns an exception into an MPI error. A
// body takes the widest types, so an `int` function and its large-count twin can share it.
#pragma once

#include <mpi-ext.h>

#include <tuple>
#include <type_traits>

#include "mpi/call.h"

namespace troupe::mpi {

template <typename Body>
[[gnu::always_inline]] inline int enter(const char* name, Body body) noexcept {
  Process& process = Process::get();
  const EngineLock::Held held(process.engine.progress.lock());
  process.engine.progress.caller = {name, __builtin_return_address(0)};
  Call call(name, process);
  try {
    if constexpr (std::is_void_v<decltype(body(call))>) {
      body(call);
      return MPI_SUCCESS;
    } else {
      return body(call);
    }
  } catch (...) {
    return call.raise(std::current_exception());
  }
}

// For the calls that any thread may make at any time. The body may use only ThreadSafeState, and
// what is constant or atomic. It does not wait for the engine unless it fails.
template <typename Body>
int enter_thread_safe(const char* name, Body body) noexcept {
  Process& process = Process::get();
  Call call(name, process, Call::Untraced());
  try {
    const ThreadSafeState::Access held;
    body(call);
    return MPI_SUCCESS;
  } catch (...) {
    const EngineLock::Held held(process.engine.progress.lock());
    return call.raise(std::current_exception());
  }
}

template <typename... Parameters>
std::tuple<Parameters...> parameters_of(int (*function)(Parameters...));
template <typename Function, std::size_t index>
using Parameter = std::tuple_element_t<index, decltype(parameters_of(std::declval<Function*>()))>;

}  // namespace troupe::mpi

// Begins the definition of an entry point that is written out in full.
#define TROUPE_DEFINE(name, result)                                         \
  extern "C" [[gnu::weak, gnu::alias("P" #name)]] decltype(::P##name) name; \
  extern "C" result P##name

#define TROUPE_ENTRY(name, parameter_count, ...)                                               \
  TROUPE_DEFINE(name, int)(TROUPE_PARAMETERS_##parameter_count(::P##name)) {                   \
    return enter(#name,                                                                        \
                 [&](Call& call) { return __VA_ARGS__(TROUPE_ARGUMENTS_##parameter_count); }); \
  }                                                                                            \
  static_assert(true)

// For a call that takes only nanoseconds. All that it calls is inlined, unless marked `noinline`.
// Left to itself, GCC spends its allowance for inlining on the hundreds of other entry points. It
// then sees that the function cannot throw, and wants the alias to say so, which Clang refuses.
#ifdef __clang__
#define TROUPE_INLINED_ENTRY TROUPE_ENTRY
#else
#define TROUPE_INLINED_ENTRY(name, parameter_count, ...)   \
  extern "C" [[gnu::flatten]] decltype(::P##name) P##name; \
  extern "C" [[gnu::nothrow]] decltype(::P##name) name;    \
  TROUPE_ENTRY(name, parameter_count, __VA_ARGS__)
#endif

#define TROUPE_THREAD_SAFE_ENTRY(name, parameter_count, ...)                          \
  TROUPE_DEFINE(name, int)(TROUPE_PARAMETERS_##parameter_count(::P##name)) {          \
    return enter_thread_safe(                                                         \
        #name, [&](Call& call) { __VA_ARGS__(TROUPE_ARGUMENTS_##parameter_count); }); \
  }                                                                                   \
  static_assert(true)

#define TROUPE_ENTRY_AND_LARGE(name, parameter_count, ...) \
  TROUPE_ENTRY(name, parameter_count, __VA_ARGS__);        \
  TROUPE_ENTRY(name##_c, parameter_count, __VA_ARGS__)

// For a call after which other ranks may rely on this one's progress, as when it makes a window. It
// starts the progress thread if so, once the engine's lock is released.
#define TROUPE_ENTRY_WITH_PROGRESS(name, parameter_count, ...)                              \
  TROUPE_DEFINE(name, int)(TROUPE_PARAMETERS_##parameter_count(::P##name)) {                \
    const int code =                                                                        \
        enter(#name, [&](Call& call) { __VA_ARGS__(TROUPE_ARGUMENTS_##parameter_count); }); \
    Process::get().start_thread_if_needed();                                                \
    return code;                                                                            \
  }                                                                                         \
  static_assert(true)

// One body serves a collective's blocking, non-blocking and persistent forms, and the large-count
// version of each.
#define TROUPE_COLLECTIVE_AND_LARGE(name, nonblocking_name, parameter_count, body) \
  TROUPE_COLLECTIVE(name, nonblocking_name, name##_init, parameter_count, body);   \
  TROUPE_COLLECTIVE(name##_c, nonblocking_name##_c, name##_init_c, parameter_count, body)

#define TROUPE_COLLECTIVE(name, nonblocking_name, persistent_name, parameter_count, body)  \
  TROUPE_ENTRY(name, parameter_count, body);                                               \
  TROUPE_FORM(nonblocking_name, nonblocking, parameter_count, body, MPI_Request* request); \
  TROUPE_FORM(persistent_name, persistent, parameter_count, body, MPI_Info, MPI_Request* request)

#define TROUPE_FORM(name, form, parameter_count, body, ...)                               \
  TROUPE_DEFINE(name, int)(TROUPE_PARAMETERS_##parameter_count(::P##name), __VA_ARGS__) { \
    return enter(#name, [&](Call& call) {                                                 \
      call.take_form(Form::form, request);                                                \
      body(TROUPE_ARGUMENTS_##parameter_count);                                           \
    });                                                                                   \
  }                                                                                       \
  static_assert(true)

// The form that takes a stream after the communicator, which is the body's last parameter.
#define TROUPE_ON_STREAM(name, parameter_count, body)                                      \
  TROUPE_DEFINE(name, int)(TROUPE_PARAMETERS_##parameter_count(::P##name), void* stream) { \
    const int code = enter(#name, [&](Call& call) {                                        \
      call.intracommunicator(                                                              \
          std::get<(parameter_count)>(std::tie(TROUPE_ARGUMENTS_##parameter_count)));      \
      call.take_stream(stream);                                                            \
      body(TROUPE_ARGUMENTS_##parameter_count);                                            \
    });                                                                                    \
    Process::get().start_thread_if_needed();                                               \
    return code;                                                                           \
  }                                                                                        \
  static_assert(true)

#define TROUPE_PARAMETERS_0(f)
#define TROUPE_PARAMETERS_1(f) Parameter<decltype(f), 0> a0
#define TROUPE_PARAMETERS_2(f) TROUPE_PARAMETERS_1(f), Parameter<decltype(f), 1> a1
#define TROUPE_PARAMETERS_3(f) TROUPE_PARAMETERS_2(f), Parameter<decltype(f), 2> a2
#define TROUPE_PARAMETERS_4(f) TROUPE_PARAMETERS_3(f), Parameter<decltype(f), 3> a3
#define TROUPE_PARAMETERS_5(f) TROUPE_PARAMETERS_4(f), Parameter<decltype(f), 4> a4
#define TROUPE_PARAMETERS_6(f) TROUPE_PARAMETERS_5(f), Parameter<decltype(f), 5> a5
#define TROUPE_PARAMETERS_7(f) TROUPE_PARAMETERS_6(f), Parameter<decltype(f), 6> a6
#define TROUPE_PARAMETERS_8(f) TROUPE_PARAMETERS_7(f), Parameter<decltype(f), 7> a7
#define TROUPE_PARAMETERS_9(f) TROUPE_PARAMETERS_8(f), Parameter<decltype(f), 8> a8
#define TROUPE_PARAMETERS_10(f) TROUPE_PARAMETERS_9(f), Parameter<decltype(f), 9> a9
#define TROUPE_PARAMETERS_11(f) TROUPE_PARAMETERS_10(f), Parameter<decltype(f), 10> a10
#define TROUPE_PARAMETERS_12(f) TROUPE_PARAMETERS_11(f), Parameter<decltype(f), 11> a11
#define TROUPE_PARAMETERS_13(f) TROUPE_PARAMETERS_12(f), Parameter<decltype(f), 12> a12

#define TROUPE_ARGUMENTS_0 call
#define TROUPE_ARGUMENTS_1 TROUPE_ARGUMENTS_0, a0
#define TROUPE_ARGUMENTS_2 TROUPE_ARGUMENTS_1, a1
#define TROUPE_ARGUMENTS_3 TROUPE_ARGUMENTS_2, a2
#define TROUPE_ARGUMENTS_4 TROUPE_ARGUMENTS_3, a3
#define TROUPE_ARGUMENTS_5 TROUPE_ARGUMENTS_4, a4
#define TROUPE_ARGUMENTS_6 TROUPE_ARGUMENTS_5, a5
#define TROUPE_ARGUMENTS_7 TROUPE_ARGUMENTS_6, a6
#define TROUPE_ARGUMENTS_8 TROUPE_ARGUMENTS_7, a7
#define TROUPE_ARGUMENTS_9 TROUPE_ARGUMENTS_8, a8
#define TROUPE_ARGUMENTS_10 TROUPE_ARGUMENTS_9, a9
#define TROUPE_ARGUMENTS_11 TROUPE_ARGUMENTS_10, a10
#define TROUPE_ARGUMENTS_12 TROUPE_ARGUMENTS_11, a11
#define TROUPE_ARGUMENTS_13 TROUPE_ARGUMENTS_12, a12
