// Starting and stopping MPI, and what a program can ask of its surroundings.
#include <array>
#include <bit>
#include <cstdlib>
#include <ctime>

#include "base/limits.h"
#include "base/system.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

constexpr std::array<int, 4> thread_levels{MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED,
                                           MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE};

void initialize_threads(Call& call, int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  const auto* level = std::ranges::find(thread_levels, required);
  if (level == thread_levels.end()) {
    fail(ErrorClass::argument,
         "the thread level is {}, but must be MPI_THREAD_SINGLE, "
         "MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
         required);
  }
  int& result = output(provided, "thread level");
  call.process.initialize(static_cast<ThreadLevel>(level - thread_levels.begin()));
  result = thread_levels.at(static_cast<std::size_t>(call.process.thread_level()));
}

void initialize(Call& call, int* /*argc*/, char*** /*argv*/) {
  call.process.initialize(ThreadLevel::single);
}

void finalize(Call& call) {
  call.process.finalize();
  if (const auto mismatch = std::exchange(call.process.unreported_mismatch, {})) {
    call.raise_errors_on(*mismatch->first);
    throw Error(mismatch->second);
  }
}

void is_initialized(Call& call, int* flag) {
  output(flag, "flag") =
      call.process.start_if_actor() || call.process.phase() != Process::Phase::fresh;
}

void is_finalized(Call& call, int* flag) {
  output(flag, "flag") = call.process.phase() == Process::Phase::finalized;
}

void query_thread(Call& call, int* provided) {
  call.process.require_connected();
  output(provided, "thread level") =
      thread_levels.at(static_cast<std::size_t>(call.process.thread_level()));
}

void is_thread_main(Call& call, int* flag) {
  call.process.require_running();
  output(flag, "flag") = call.process.is_main_thread();
}

// Any thread may ask these. In an actor, whose engine is always locked, asking starts MPI.
int inquire(const char* name, void (*question)(Call&, int*), int* answer) {
  const auto body = [&](Call& call) { question(call, answer); };
  return Process::get().is_actor() ? enter(name, body) : enter_thread_safe(name, body);
}

void processor_name(Call& /*call*/, char* name, int* length) {
  output(length, "length") = write_string(host_name(), name, MPI_MAX_PROCESSOR_NAME);
}

void version(Call& /*call*/, int* major, int* minor) {
  output(major, "version") = MPI_VERSION;
  output(minor, "subversion") = MPI_SUBVERSION;
}

void library_version(Call& /*call*/, char* text, int* length) {
  output(length, "length") =
      write_string("Troupe " TROUPE_VERSION, text, MPI_MAX_LIBRARY_VERSION_STRING);
}

void allocate(Call& call, MPI_Aint size, MPI_Info info, void* result) {
  const std::size_t bytes = to_size(size);
  std::size_t alignment = 64;
  if (const std::string* asked = to_hints(info).find("mpi_minimum_memory_alignment")) {
    const std::size_t number = std::strtoull(asked->c_str(), nullptr, 10);
    if (std::has_single_bit(number)) alignment = std::max(alignment, number);
  }
  void*& memory = output(static_cast<void**>(result), "address");
  constexpr std::size_t smallest_page = 4096;
  memory = alignment <= smallest_page ? call.process.engine.heap.allocate(bytes) : nullptr;
  if (memory == nullptr && posix_memalign(&memory, alignment, bytes) != 0) {
    fail(ErrorClass::no_memory, "there is not enough memory for {} bytes{}", size, memory_limits());
  }
}

void deallocate(Call& call, void* memory) {
  if (!call.process.engine.heap.release(memory)) std::free(memory);
}

void hardware_resources(Call& call, MPI_Info* handle) {
  Hints resources;
  for (const Topology::Part& part : call.process.own_parts()) {
    resources.set(std::string("hwloc://") + part.kind, part.index ? "true" : "false");
  }
  output(handle, "info object") = publish(std::move(resources));
}

double seconds_from(int (*query)(clockid_t, timespec*)) {
  timespec time{};
  query(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

TROUPE_ENTRY(MPI_Init, 2, initialize);
TROUPE_ENTRY(MPI_Init_thread, 4, initialize_threads);
TROUPE_ENTRY(MPI_Finalize, 0, finalize);
TROUPE_THREAD_SAFE_ENTRY(MPI_Finalized, 1, is_finalized);
TROUPE_THREAD_SAFE_ENTRY(MPI_Get_processor_name, 2, processor_name);
TROUPE_THREAD_SAFE_ENTRY(MPI_Get_version, 2, version);
TROUPE_ENTRY(MPI_Alloc_mem, 3, allocate);
TROUPE_ENTRY(MPI_Free_mem, 1, deallocate);
TROUPE_ENTRY(MPI_Get_hw_resource_info, 1, hardware_resources);
TROUPE_THREAD_SAFE_ENTRY(MPI_Get_library_version, 2, library_version);

TROUPE_DEFINE(MPI_Initialized, int)(int* flag) {
  return inquire("MPI_Initialized", is_initialized, flag);
}
TROUPE_DEFINE(MPI_Query_thread, int)(int* provided) {
  return inquire("MPI_Query_thread", query_thread, provided);
}
TROUPE_DEFINE(MPI_Is_thread_main, int)(int* flag) {
  return inquire("MPI_Is_thread_main", is_thread_main, flag);
}

TROUPE_DEFINE(MPI_Abort, int)(MPI_Comm comm, int errorcode) {
  const std::string reason = fmt::format("called MPI_Abort with code {}", errorcode);
  // Without the lock, which the caller may hold if this is a signal handler.
  if (!Process::get().is_actor()) Process::get().abort(errorcode, reason);
  return enter("MPI_Abort", [&](Call& call) {
    log_line(call.process.rank_prefix() + reason);
    call.process.fail_world(call.process.handles.find<UserCommunicator>(number_of(comm)), reason);
  });
}

TROUPE_DEFINE(MPI_Wtime, double)() { return seconds_from(clock_gettime); }
TROUPE_DEFINE(MPI_Wtick, double)() { return seconds_from(clock_getres); }

// Only a profiling library gives it a meaning.
TROUPE_DEFINE(MPI_Pcontrol, int)(const int /*level*/, ...) { return MPI_SUCCESS; }

}  // namespace troupe::mpi
