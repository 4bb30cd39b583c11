/* Data-parallel gradient descent on streams. As soon as a layer's gradient is ready it is summed
 * over the ranks on a second stream, while the next layer's is computed. The host never waits.
 * Build and run it as jacobi.cu.
 */
#include <mpi-ext.h>

#include <cmath>
#include <cstdio>
#include <vector>

namespace {

constexpr int layers = 4;
constexpr int width = 1 << 20;
constexpr int steps = 30;
constexpr float rate = 0.5F;

void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "data_parallel: %s\n", cudaGetErrorString(result));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// A rank's loss is half the squared distance from its own data, which here is just its rank.
__global__ void find_gradient(const float* weights, float* gradient, float data) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  gradient[at] = weights[at] - data;
}

__global__ void descend(float* weights, const float* gradient, float step) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  weights[at] -= step * gradient[at];
}

void order_after(cudaStream_t stream, cudaStream_t other, cudaEvent_t event) {
  check(cudaEventRecord(event, other));
  check(cudaStreamWaitEvent(stream, event));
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

  cudaStream_t compute = nullptr;
  cudaStream_t network = nullptr;
  cudaEvent_t event = nullptr;
  float* weights = nullptr;
  float* gradients = nullptr;
  constexpr size_t bytes = sizeof(float) * layers * width;
  check(cudaStreamCreate(&compute));
  check(cudaStreamCreate(&network));
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  check(cudaMalloc(&weights, bytes));
  check(cudaMalloc(&gradients, bytes));
  check(cudaMemsetAsync(weights, 0, bytes, compute));

  // CUDA loads a kernel on first use, which could deadlock with an NCCL kernel that is waiting.
  cudaFuncAttributes loaded;
  check(cudaFuncGetAttributes(&loaded, descend));

  for (int step = 0; step < steps; ++step) {
    for (int layer = layers - 1; layer >= 0; --layer) {
      float* gradient = gradients + layer * width;
      find_gradient<<<width / 256, 256, 0, compute>>>(weights + layer * width, gradient, rank);
      order_after(network, compute, event);
      MPIX_Allreduce_on_stream(MPI_IN_PLACE, gradient, width, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                               network);
    }
    order_after(compute, network, event);
    descend<<<layers * width / 256, 256, 0, compute>>>(weights, gradients, rate / size);
  }

  // Every weight ends at the mean of the ranks' data.
  std::vector<float> result(layers * width);
  check(cudaGetLastError());
  check(cudaMemcpy(result.data(), weights, bytes, cudaMemcpyDeviceToHost));
  bool is_correct = true;
  for (const float weight : result) is_correct &= std::fabs(weight - (size - 1) / 2.0F) < 1e-3F;
  if (rank == 0)
    std::printf("data_parallel: %d steps on %d ranks: %s\n", steps, size,
                is_correct ? "correct" : "WRONG");
  MPI_Finalize();
  return is_correct ? 0 : 1;
}
