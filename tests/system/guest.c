/* Prints what MPI_Init has done to the process: each change to the environment, each of the
   program's signal handlers that it has replaced, and whether it has replaced the signal stack. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int setenv(const char* name, const char* value, int overwrite) {
  int (*original)(const char*, const char*, int) = NULL;
  *(void**)&original = dlsym(RTLD_NEXT, "setenv");
  printf("variable %s\n", name);
  return original(name, value, overwrite);
}

int putenv(char* entry) {
  int (*original)(char*) = NULL;
  *(void**)&original = dlsym(RTLD_NEXT, "putenv");
  printf("variable %s\n", entry);
  return original(entry);
}

static void own_handler(int number) { (void)number; }

int main(int argc, char** argv) {
  static char own_stack[1 << 16];
  stack_t stack = {.ss_sp = own_stack, .ss_size = sizeof own_stack};
  sigaltstack(&stack, NULL);
  const int numbers[] = {SIGHUP, SIGSEGV};
  for (int index = 0; index < 2; ++index) signal(numbers[index], own_handler);

  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int index = 0; index < 2; ++index) {
    if (signal(numbers[index], SIG_DFL) != own_handler) printf("signal %d\n", numbers[index]);
  }
  sigaltstack(NULL, &stack);
  if (stack.ss_sp != own_stack) puts("stack");
  return MPI_Finalize();
}
