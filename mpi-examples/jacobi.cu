/* Jacobi iteration for Laplace's equation on GPUs. Each rank has a band of rows, and the halos go
 * straight from one GPU's memory to the next: MPI is simply handed the device pointers.
 *
 *   nvcc $(mpicc -showme:compile) jacobi.cu -o jacobi -L PREFIX/lib -lmpi_abi
 *   mpirun -n 4 ./jacobi
 */
#include <mpi-ext.h>

#include <cmath>
#include <cstdio>
#include <utility>
#include <vector>

namespace {

constexpr int columns = 32768;  // A row of doubles is then large enough for NCCL.
constexpr int rows_each = 256;
constexpr int steps = 200;

void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "jacobi: %s\n", cudaGetErrorString(result));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// Rows 0 and rows_each + 1 are halos, and the first and last columns stay at zero.
__global__ void relax(const double* now, double* next) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int at = (blockIdx.y + 1) * columns + column;
  if (column == 0 || column >= columns - 1) return;
  next[at] = 0.25 * (now[at - 1] + now[at + 1] + now[at - columns] + now[at + columns]);
}

void exchange_halos(double* band, int above, int below) {
  MPI_Sendrecv(band + columns, columns, MPI_DOUBLE, above, 0, band + (rows_each + 1) * columns,
               columns, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(band + rows_each * columns, columns, MPI_DOUBLE, below, 0, band, columns, MPI_DOUBLE,
               above, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  int gpu = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPIX_Get_nearest_gpu(&gpu);
  check(cudaSetDevice(gpu));

  // A product of sines keeps its shape, and shrinks by a known factor at each step.
  const double across = M_PI / (columns - 1);
  const double down = M_PI / (size * rows_each + 1);
  std::vector<double> start((rows_each + 2) * columns);
  for (int row = 1; row <= rows_each; ++row) {
    for (int column = 1; column < columns - 1; ++column)
      start[row * columns + column] =
          std::sin(down * (rank * rows_each + row)) * std::sin(across * column);
  }
  const size_t bytes = start.size() * sizeof(double);
  double* now = nullptr;
  double* next = nullptr;
  for (double** band : {&now, &next}) {
    check(cudaMalloc(band, bytes));
    check(cudaMemcpy(*band, start.data(), bytes, cudaMemcpyHostToDevice));
  }

  for (int step = 0; step < steps; ++step) {
    check(cudaDeviceSynchronize());  // An ordinary MPI call waits for no stream.
    exchange_halos(now, rank > 0 ? rank - 1 : MPI_PROC_NULL,
                   rank + 1 < size ? rank + 1 : MPI_PROC_NULL);
    relax<<<dim3(columns / 256, rows_each), 256>>>(now, next);
    std::swap(now, next);
  }

  std::vector<double> end(start.size());
  check(cudaGetLastError());
  check(cudaMemcpy(end.data(), now, bytes, cudaMemcpyDeviceToHost));
  const double shrinkage = std::pow((std::cos(across) + std::cos(down)) / 2, steps);
  double error = 0;
  for (int at = columns; at < (rows_each + 1) * columns; ++at)
    error = std::fmax(error, std::fabs(end[at] - shrinkage * start[at]));
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0)
    std::printf("jacobi: %d steps on %d ranks, error %.1e: %s\n", steps, size, error,
                error < 1e-10 ? "correct" : "WRONG");
  MPI_Finalize();
  return error < 1e-10 ? 0 : 1;
}
