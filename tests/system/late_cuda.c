/* Loads the CUDA driver only after MPI has moved data, as Python programs do, and then sums ones
 * that are on a GPU. With an argument, it stops before loading and says what is mapped. */
#include <dlfcn.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <string.h>

enum { count = 100000 };
static int values[count];

static void* driver;

/* Every function that it needs takes up to three words. */
static void call(const char* name, uintptr_t first, uintptr_t second, uintptr_t third) {
  int (*function)(uintptr_t, uintptr_t, uintptr_t) = NULL;
  *(void**)&function = dlsym(driver, name);
  if (function(first, second, third) != 0) MPI_Abort(MPI_COMM_WORLD, 2);
}

static void describe(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  int mentions = 0;
  for (char line[4096]; fgets(line, sizeof line, maps) != NULL;)
    mentions += strstr(line, "libcuda") != NULL || strstr(line, "libnccl") != NULL;
  fclose(maps);
  char kinds[100] = "";
  int length = sizeof kinds;
  int is_there = 0;
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm_get_info(MPI_COMM_WORLD, &info);
  MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &is_there);
  printf("%d mapped, kinds %s, support %d\n", mentions, kinds, MPIX_Query_cuda_support());
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPIX_Allreduce_on_stream(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, NULL);
  if (argc > 1) {
    describe();
    return MPI_Finalize();
  }
  for (int index = 0; index < count; ++index) values[index] = 1;
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  uintptr_t context = 0;
  uintptr_t memory = 0;
  call("cuInit", 0, 0, 0);
  call("cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0, 0);
  call("cuCtxSetCurrent", context, 0, 0);
  call("cuMemAlloc_v2", (uintptr_t)&memory, sizeof values, 0);
  call("cuMemcpy", memory, (uintptr_t)values, sizeof values);
  MPI_Allreduce(MPI_IN_PLACE, (void*)memory, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  call("cuMemcpy", (uintptr_t)values, memory, sizeof values);
  printf("sum %d\n", values[count - 1]);
  return MPI_Finalize();
}
