/* Threads make the calls that are always thread-safe, while the main thread starts MPI at the
 * lowest thread level, communicates and finalizes. */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                             \
  if (!(condition)) {                                                \
    fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
    exit(1);                                                         \
  }

enum { thread_count = 2, rounds_in_each_stage = 1500, batch = 8 };
static atomic_int rounds;
static atomic_bool is_over;
static MPI_Info common;

static void ignore(MPI_Session* session, int* code, ...) { (void)session, (void)code; }

static void use_infos(const char* own) {
  MPI_Info infos[batch];
  char text[MPI_MAX_INFO_VAL];
  int flag;
  for (int each = 0; each < batch; ++each) {
    MPI_Info_create(&infos[each]);
    MPI_Info_set(infos[each], "key", own);
  }
  for (int each = 0; each < batch; ++each) {
    MPI_Info_get_string(infos[each], "key", &(int){sizeof text}, text, &flag);
    CHECK(flag && strcmp(text, own) == 0);
    MPI_Info_free(&infos[each]);
  }
  MPI_Info_set(common, own, own);
  MPI_Info_delete(common, own);
}

static void use_errors(const char* own) {
  char text[MPI_MAX_ERROR_STRING];
  int error_class, code, found;
  MPI_Add_error_class(&error_class);
  MPI_Add_error_code(error_class, &code);
  MPI_Add_error_string(code, own);
  MPI_Error_string(code, text, &found);
  MPI_Error_class(code, &found);
  CHECK(found == error_class && strcmp(text, own) == 0);
  MPI_Remove_error_string(code);
  MPI_Remove_error_code(code);
  MPI_Remove_error_class(error_class);
  MPI_Error_string(MPI_ERR_RANK | 1 << 7, text, &found);
  MPI_Errhandler handler;
  MPI_Session_create_errhandler(ignore, &handler);
  MPI_Errhandler_free(&handler);
}

static void* work(void* own) {
  for (int flag; !is_over; ++rounds) {
    use_infos(own);
    use_errors(own);
    MPI_Initialized(&flag);
    MPI_Finalized(&flag);
    if (rounds % 64 == 0) MPI_Info_get_nkeys(MPI_INFO_ENV, &flag);
  }
  return NULL;
}

static void communicate(void) {
  MPI_Request requests[2];
  int sent = rounds, got = -1;
  MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(&sent, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[1]);
  CHECK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS && got == sent);
  CHECK(MPI_Send(&sent, 1, MPI_INT, 99, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
}

static void pass_stage(void (*step)(void)) {
  for (const int end = rounds + rounds_in_each_stage; rounds < end;) {
    use_infos("main");
    if (step != NULL) step();
  }
}

int main(void) {
  pthread_t threads[thread_count];
  char* names[thread_count] = {"first", "second"};
  MPI_Info_create(&common);
  for (int each = 0; each < thread_count; ++each)
    pthread_create(&threads[each], NULL, work, names[each]);
  pass_stage(NULL);
  MPI_Init(NULL, NULL);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  pass_stage(communicate);
  MPI_Finalize();
  pass_stage(NULL);
  is_over = 1;
  for (int each = 0; each < thread_count; ++each) pthread_join(threads[each], NULL);
  puts("correct");
}
