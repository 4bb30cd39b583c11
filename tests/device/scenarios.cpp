// Programs for the system tests, most of which go wrong on purpose: device_scenarios NAME [WHAT]
// Rank 1 is the odd one. Each rank prints the text of the error that it gets, or else its sum.
#include <mpi-ext.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include <cstdio>
#include <functional>
#include <map>

#include "device/arrays.h"
#include "device/stand_ins/stand_in.h"

namespace {

constexpr int count = 100'000;
int rank = 0;
std::string what;

void stop_on(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  std::printf("%s\n", text.data());
  std::fflush(stdout);
  sleep(what == "death" || what == "ncclCommAbort"
            ? 20
            : 1);  // So that no rank learns of the error from this one's end.
  _exit(3);
}

int allreduce(int* data) {
  return MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int send(int* data) {
  if (rank > 1) return MPI_SUCCESS;
  return rank == 0 ? MPI_Recv(data, count, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
                   : MPI_Send(data, count, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

// With an idle communicator of NCCL's, and work queued on two others.
int allreduce_on_stream(int* data) {
  static std::array<MPI_Comm, 2> others{};
  if (others[0] == MPI_Comm()) {
    for (MPI_Comm& other : others) MPI_Comm_dup(MPI_COMM_WORLD, &other);
    if (what == "death") stop_on(MPIX_Bcast_on_stream(data, 1, MPI_INT, 0, others[0], nullptr));
  }
  if (what == "death") stop_on(MPIX_Bcast_on_stream(data, 1, MPI_INT, 0, others[1], nullptr));
  stop_on(MPIX_Allreduce_on_stream(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                                   nullptr));
  cuStreamSynchronize(nullptr);
  return MPI_Barrier(MPI_COMM_WORLD);
}

// Rank 1 breaks what is named.
void suffer(int (*call)(int*)) {
  use_gpu(rank);
  Array data(Memory::device, std::vector(count, 1));
  if (what == "death") stop_on(call(data.data()));
  if (rank == 1) {
    if (what == "ncclCommAbort") stand_in_break("kernel");
    stand_in_break(what.c_str());
  } else if (what == "ncclGetUniqueId") {
    stand_in_break(what.c_str());
  }
  stop_on(call(data.data()));
  std::printf("no error\n");
}

// A rank that sees no GPU has host memory.
void sum() {
  const bool has_gpu = cuInit(0) == CUDA_SUCCESS;
  int gpu = -1;
  if (has_gpu) stop_on(MPIX_Get_nearest_gpu(&gpu));
  if (has_gpu) use_gpu(gpu);
  Array data(has_gpu ? Memory::device : Memory::host, std::vector(count, 1));
  stop_on(allreduce(data.data()));
  std::printf("GPU %d, sum %d\n", gpu, data.values().back());
}

void disagree() {
  use_gpu(rank);
  Array data(Memory::device, std::vector(count + 1, 1));
  stop_on(MPI_Allreduce(MPI_IN_PLACE, data.data(), count + rank, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
}

void mix_on_stream() {
  use_gpu(rank);
  Array data(rank == 1 ? Memory::host : Memory::device, std::vector(count, 1));
  stop_on(rank == 1 ? MPIX_Recv_on_stream(data.data(), count, MPI_INT, 0, MPI_COMM_WORLD, nullptr)
                    : MPIX_Send_on_stream(data.data(), count, MPI_INT, 1, MPI_COMM_WORLD, nullptr));
}

void closed_host_memory() {
  use_gpu(rank);
  stop_on(allreduce(static_cast<int*>(stand_in_allocate_closed_host_memory(count * sizeof(int)))));
  std::printf("no error\n");
}

// Prints how many NCCL communicators there are after each step.
void lifetimes() {
  const auto report = [](long expected) {
    const std::atomic_ref live(stand_in_counts()->communicators);
    for (int turn = 0; turn < 500 && live != expected; ++turn) usleep(10'000);
    std::printf("%ld ", live.load());
  };
  use_gpu(rank);
  Array data(Memory::device, std::vector(count, 1));
  MPI_Comm copy;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  report(0);
  for (int turn = 0; turn < 3; ++turn) {
    allreduce(data.data());
    send(data.data());
    MPI_Bcast(data.data(), count, MPI_INT, 0, copy);
  }
  report(3);
  MPI_Comm_free(&copy);
  report(2);
  MPI_Finalize();
  report(0);
  std::printf("\n");
  std::exit(0);
}

// It is linked to the driver, but does not use it until the end.
void host_only() {
  std::vector data(count, 1);
  stop_on(allreduce(data.data()));
  int gpus = 0;
  MPIX_Query_cuda_support();
  const bool is_initialised = cuDeviceGetCount(&gpus) == CUDA_SUCCESS;
  cuInit(0);
  std::printf("%s, support %d\n", is_initialised ? "initialised" : "not initialised",
              MPIX_Query_cuda_support());
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  what = argc > 2 ? argv[2] : "";
  const std::map<std::string, std::function<void()>> scenarios{
      {"allreduce", [] { suffer(allreduce); }},
      {"send", [] { suffer(send); }},
      {"stream", [] { suffer(allreduce_on_stream); }},
      {"sum", sum},
      {"disagree", disagree},
      {"mix_on_stream", mix_on_stream},
      {"closed_host_memory", closed_host_memory},
      {"lifetimes", lifetimes},
      {"host_only", host_only}};
  scenarios.at(argv[1])();
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
