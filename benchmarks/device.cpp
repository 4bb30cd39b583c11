// Times MPI calls on device memory beside the same calls of bare NCCL.
//
//   device [BYTES...]
//
// NCCL refuses ranks that share a GPU, so then Troupe is timed alone.
// Bare NCCL and the calls on streams wait for their stream each time, as a blocking call has to.
#include <cuda.h>
#include <mpi-ext.h>
#include <nccl.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

namespace {

constexpr int rounds = 9;
constexpr double batch_seconds = 0.01;

int rank = 0;
int size = 0;

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "device benchmark: rank %d: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}
void check(CUresult result) { require(result == CUDA_SUCCESS, "a call of CUDA failed"); }
void check(ncclResult_t result) { require(result == ncclSuccess, ncclGetLastError(nullptr)); }

struct Floats {
  Floats(int count, float value) : host(static_cast<std::size_t>(count)) {
    check(cuMemAlloc(&address, host.size() * sizeof(float)));
    fill(value);
  }
  Floats(const Floats&) = delete;
  Floats& operator=(const Floats&) = delete;
  ~Floats() { cuMemFree(address); }

  float* data() const { return reinterpret_cast<float*>(address); }
  void fill(float value) {
    std::ranges::fill(host, value);
    check(
        cuMemcpy(address, reinterpret_cast<CUdeviceptr>(host.data()), host.size() * sizeof(float)));
    check(cuStreamSynchronize(nullptr));
  }
  bool begins_with(int count, float value) {
    check(
        cuMemcpy(reinterpret_cast<CUdeviceptr>(host.data()), address, host.size() * sizeof(float)));
    return std::count(host.begin(), host.begin() + count, value) == count;
  }

  std::vector<float> host;
  CUdeviceptr address = 0;
};

using Way = std::function<void(int turn)>;

struct Case {
  const char* name;
  std::array<Way, 3> ways;  // Bare NCCL, MPI, and MPI on a stream.
  int checked_count;        // The result begins with this many of `expected`.
  float expected;
};

// The slowest rank's seconds for one call.
double time_batch(const Way& way, CUstream stream, int turns) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  for (int turn = 0; turn < turns; ++turn) {
    way(turn);
    if (stream != nullptr) check(cuStreamSynchronize(stream));
  }
  double seconds = (MPI_Wtime() - began) / turns;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

void measure(const Case& timed, Floats& result, CUstream stream, long bytes, bool has_nccl) {
  const std::size_t first_way = has_nccl ? 0 : 1;
  const auto time = [&](std::size_t way, int turns) {
    result.fill(0);
    const double seconds = time_batch(timed.ways.at(way), way == 1 ? nullptr : stream, turns);
    require(result.begins_with(timed.checked_count, timed.expected), "wrong result");
    return seconds;
  };
  for (std::size_t way = first_way; way < 3; ++way) time(way, 2);  // Connects.
  const int turns = 2 + 2 * static_cast<int>(batch_seconds / time(first_way, 2) / 2);
  std::array<std::array<double, rounds>, 3> seconds{};
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t way = first_way; way < 3; ++way) seconds.at(way).at(round) = time(way, turns);
  }
  for (auto& samples : seconds) std::ranges::sort(samples);
  const auto median = [&](std::size_t way) { return 1e6 * seconds.at(way)[rounds / 2]; };
  if (rank != 0) return;
  std::printf("| %s, %ld B | %.1f | %.1f |", timed.name, bytes, median(1), median(2));
  if (has_nccl)
    std::printf(" %.1f | %.2f | %.2f |", median(0), median(0) / median(1), median(0) / median(2));
  std::printf("\n");
}

void measure_all(long bytes, ncclComm_t nccl, CUstream stream) {
  require(bytes >= 4L * size && bytes <= 1L << 30, "a size must be from 4 bytes a rank to 1 GiB");
  const int count = static_cast<int>(bytes / 4);
  const int share = count / size;
  const auto length = static_cast<std::size_t>(count);
  Floats ones(count, 1);
  Floats result(count, 0);
  float* in = ones.data();
  float* out = result.data();
  MPI_Comm world = MPI_COMM_WORLD;

  const Case allreduce{
      "allreduce",
      {[&](int) { check(ncclAllReduce(in, out, length, ncclFloat, ncclSum, nccl, stream)); },
       [&](int) { MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, world); },
       [&](int) { MPIX_Allreduce_on_stream(in, out, count, MPI_FLOAT, MPI_SUM, world, stream); }},
      count,
      static_cast<float>(size)};
  const Case allgather{
      "allgather",
      {[&](int) {
         check(ncclAllGather(in, out, static_cast<std::size_t>(share), ncclFloat, nccl, stream));
       },
       [&](int) { MPI_Allgather(in, share, MPI_FLOAT, out, share, MPI_FLOAT, world); },
       [&](int) {
         MPIX_Allgather_on_stream(in, share, MPI_FLOAT, out, share, MPI_FLOAT, world, stream);
       }},
      share * size,
      1};
  const int other = 1 - rank;
  const auto in_turn = [](auto send, auto receive) {
    return [=](int turn) {
      if (rank < 2) rank == turn % 2 ? send() : receive();
    };
  };
  const Case ping_pong{
      "ping-pong",
      {in_turn([&] { check(ncclSend(in, length, ncclFloat, other, nccl, stream)); },
               [&] { check(ncclRecv(out, length, ncclFloat, other, nccl, stream)); }),
       in_turn([&] { MPI_Send(in, count, MPI_FLOAT, other, 0, world); },
               [&] { MPI_Recv(out, count, MPI_FLOAT, other, 0, world, MPI_STATUS_IGNORE); }),
       in_turn([&] { MPIX_Send_on_stream(in, count, MPI_FLOAT, other, world, stream); },
               [&] { MPIX_Recv_on_stream(out, count, MPI_FLOAT, other, world, stream); })},
      rank < 2 ? count : 0,
      1};
  for (const Case* timed : {&allreduce, &allgather, &ping_pong})
    measure(*timed, result, stream, bytes, nccl != nullptr);
}

bool do_ranks_share_a_gpu(int gpu) {
  CUuuid own{};
  check(cuDeviceGetUuid(&own, gpu));
  std::vector<CUuuid> all(static_cast<std::size_t>(size));
  MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD);
  const auto is_own = [&](const CUuuid& each) { return std::memcmp(&each, &own, sizeof own) == 0; };
  int shares = std::ranges::count_if(all, is_own) > 1 ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &shares, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
  return shares != 0;
}

ncclComm_t join_nccl() {
  ncclUniqueId id{};
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclConfig_t configuration = NCCL_CONFIG_INITIALIZER;
  ncclComm_t nccl = nullptr;
  check(ncclCommInitRankConfig(&nccl, size, id, rank, &configuration));
  return nccl;
}

void print_heading(const char* gpu_name, bool has_nccl) {
  if (has_nccl) {
    std::printf("%d x %s. A ratio is NCCL's time over Troupe's.\n\n", size, gpu_name);
    std::printf(
        "| microseconds | blocking | on a stream | NCCL | blocking's ratio | stream's ratio |\n");
    std::printf("| --- | ---: | ---: | ---: | ---: | ---: |\n");
  } else {
    std::printf("%d ranks that share GPUs (%s).\n\n", size, gpu_name);
    std::printf("| microseconds | blocking | on a stream |\n| --- | ---: | ---: |\n");
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  require(size >= 2, "needs at least 2 ranks");
  int gpu = 0;
  MPIX_Get_nearest_gpu(&gpu);
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::array<char, 100> name{};
  check(cuDeviceGetName(name.data(), name.size(), gpu));
  check(cuDevicePrimaryCtxRetain(&context, gpu));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

  ncclComm_t nccl = do_ranks_share_a_gpu(gpu) ? nullptr : join_nccl();
  if (rank == 0) print_heading(name.data(), nccl != nullptr);
  std::vector<long> sizes{64 << 10, 1 << 20, 16 << 20, 256 << 20};
  if (argc > 1) sizes.clear();
  for (int index = 1; index < argc; ++index) sizes.push_back(std::strtol(argv[index], nullptr, 10));
  for (const long bytes : sizes) measure_all(bytes, nccl, stream);
  if (nccl != nullptr) check(ncclCommDestroy(nccl));
  return MPI_Finalize();
}
