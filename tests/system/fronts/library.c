/* Built once for each front. One copy makes handles, and the other uses them. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                             \
  if (!(condition)) {                                                \
    fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
    exit(1);                                                         \
  }

// clang-format off
#define HANDLES(X) \
  X(Comm, Comm, world) X(Comm, Comm, self) X(Comm, Comm, no_comm) \
  X(Comm, Comm, copy) X(Type, Datatype, integer) X(Type, Datatype, pair) \
  X(Type, Datatype, no_type) X(Type, Datatype, part) X(Op, Op, sum) \
  X(Op, Op, replace) X(Op, Op, own_sum) X(Group, Group, empty) \
  X(Group, Group, group) X(Info, Info, no_info) X(Info, Info, info) \
  X(Info, Info, environment) X(Errhandler, Errhandler, returns) X(Errhandler, Errhandler, own) \
  X(Request, Request, no_request) X(Request, Request, general) X(Request, Request, partitioned) \
  X(Message, Message, no_proc) X(Message, Message, message) X(Win, Win, window) \
  X(File, File, no_file) X(File, File, file) X(Session, Session, session)
// clang-format on

typedef struct {
#define FIELD(prefix, Kind, name) MPI_##Kind name;
  HANDLES(FIELD)
} Handles;

static int handled_class, deleted_on_world, freed_requests;

static void add(void* in, void* in_out, int* count, MPI_Datatype* type) {
  CHECK(*type == MPI_INT && *count == 1);
  *(int*)in_out += *(int*)in;
}
static void handle(MPI_Comm* comm, int* code, ...) {
  CHECK(*comm == MPI_COMM_WORLD);
  MPI_Error_class(*code, &handled_class);
}
static int erase(MPI_Comm comm, int key, void* value, void* state) {
  deleted_on_world += comm == MPI_COMM_WORLD;
  return MPI_SUCCESS;
}
static int release(void* state) {
  ++freed_requests;
  return MPI_SUCCESS;
}

void start(void) { MPI_Init(NULL, NULL); }
void finish(void) { MPI_Finalize(); }

/* The numbers are Fortran's integers, or else C's values. The last is an attribute's key. */
void make(intptr_t* numbers, int as_integers) {
  Handles made = {.world = MPI_COMM_WORLD,
                  .self = MPI_COMM_SELF,
                  .no_comm = MPI_COMM_NULL,
                  .integer = MPI_INT,
                  .pair = MPI_DOUBLE_INT,
                  .no_type = MPI_DATATYPE_NULL,
                  .sum = MPI_SUM,
                  .replace = MPI_REPLACE,
                  .empty = MPI_GROUP_EMPTY,
                  .no_info = MPI_INFO_NULL,
                  .environment = MPI_INFO_ENV,
                  .returns = MPI_ERRORS_RETURN,
                  .no_request = MPI_REQUEST_NULL,
                  .no_proc = MPI_MESSAGE_NO_PROC,
                  .no_file = MPI_FILE_NULL};
  static int sent = 7, key;
  void* base;
  handled_class = deleted_on_world = freed_requests = 0;
  MPI_Comm_dup(MPI_COMM_WORLD, &made.copy);
  MPI_Type_create_darray(1, 0, 1, (int[]){4}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                         (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){1}, MPI_ORDER_FORTRAN, MPI_INT,
                         &made.part);
  MPI_Op_create(add, 1, &made.own_sum);
  MPI_Comm_group(MPI_COMM_WORLD, &made.group);
  MPI_Info_create(&made.info);
  MPI_Info_set(made.info, "key", "value");
  MPI_Comm_create_errhandler(handle, &made.own);
  MPI_Grequest_start(NULL, release, NULL, NULL, &made.general);
  MPI_Psend_init(&sent, 1, 1, MPI_INT, 0, 1, made.copy, MPI_INFO_NULL, &made.partitioned);
  MPI_Send(&sent, 1, MPI_INT, 0, 0, made.copy);
  MPI_Mprobe(0, 0, made.copy, &made.message, MPI_STATUS_IGNORE);
  MPI_Win_allocate(4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &made.window);
  MPI_File_open(MPI_COMM_SELF, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &made.file);
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made.session);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, erase, &key, NULL);
#define GIVE(prefix, Kind, name) \
  *numbers++ = as_integers ? MPI_##prefix##_toint(made.name) : (intptr_t)made.name;
  HANDLES(GIVE)
  *numbers = key;
}

static void use_predefined(Handles given) {
  int value = 21, result, flag;
  char name[MPI_MAX_OBJECT_NAME];
  MPI_Status status;
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, given.integer, given.sum, given.world);
  CHECK(value == 21);
  MPI_Reduce_local(&(int){21}, &value, 1, given.integer, given.sum);
  CHECK(value == 42);
  MPI_Sendrecv(&value, 1, given.integer, 0, 5, &result, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
               given.self, &status);
  CHECK(result == 42 && status.MPI_SOURCE == 0 && status.MPI_TAG == 5);
  MPI_Type_size(given.pair, &result);
  CHECK(result == 12);
  MPI_Bcast(NULL, 0, given.no_type, 0, given.world);
  MPI_Comm_get_name(given.no_comm, name, &result);
  CHECK(strcmp(name, "MPI_COMM_NULL") == 0);
  MPI_Group_size(given.empty, &result);
  CHECK(result == 0);
  MPI_Info_get_valuelen(given.environment, "host", &result, &flag);
  CHECK(flag);
  MPI_Test(&given.no_request, &flag, MPI_STATUS_IGNORE);
  CHECK(flag);
  MPI_Mrecv(NULL, 0, MPI_INT, &given.no_proc, &status);
  CHECK(status.MPI_SOURCE == MPI_PROC_NULL);
  MPI_Errhandler handler;
  CHECK(MPI_File_get_errhandler(given.no_file, &handler) == MPI_SUCCESS);
  CHECK(handler == MPI_ERRORS_RETURN);
}

static void use_made(Handles given, int key) {
  int value = 21, result, flag, integers[8];
  MPI_Reduce_local(&(int){21}, &value, 1, MPI_INT, given.own_sum);
  CHECK(value == 42);
  MPI_Datatype old;
  MPI_Type_get_contents(given.part, 8, 0, 1, integers, NULL, &old);
  CHECK(old == MPI_INT && integers[4] == MPI_DISTRIBUTE_CYCLIC);
  CHECK(integers[5] == MPI_DISTRIBUTE_DFLT_DARG && integers[7] == MPI_ORDER_FORTRAN);
  MPI_Group_size(given.group, &result);
  CHECK(result == 1);
  MPI_Info_get_valuelen(given.info, "key", &result, &flag);
  CHECK(flag && result == 5);
  MPI_Mrecv(&result, 1, MPI_INT, &given.message, MPI_STATUS_IGNORE);
  CHECK(result == 7 && given.message == MPI_MESSAGE_NULL);
  MPI_Grequest_complete(given.general);
  MPI_Wait(&given.general, MPI_STATUS_IGNORE);

  MPI_Request both[2] = {given.partitioned};
  MPI_Precv_init(&value, 1, 1, MPI_INT, 0, 1, given.copy, given.no_info, &both[1]);
  MPI_Startall(2, both);
  MPI_Pready(0, given.partitioned);
  MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
  CHECK(value == 7);

  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, given.window);
  MPI_Accumulate(&(int){9}, 1, MPI_INT, 0, 0, 1, given.integer, given.replace, given.window);
  MPI_Fetch_and_op(NULL, &result, MPI_INT, 0, 0, MPI_NO_OP, given.window);
  MPI_Win_unlock(0, given.window);
  CHECK(result == 9);
  MPI_Win_free(&given.window);
  MPI_File_get_amode(given.file, &result);
  CHECK(result == (MPI_MODE_CREATE | MPI_MODE_RDWR));
  MPI_File_close(&given.file);
  MPI_Session_finalize(&given.session);
  MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
  MPI_Comm_delete_attr(given.world, key);
}

void use(const intptr_t* numbers, int as_integers) {
  Handles given;
#define TAKE(prefix, Kind, name)                                                             \
  given.name = as_integers ? MPI_##prefix##_fromint((int)*numbers) : (MPI_##Kind) * numbers; \
  ++numbers;
  HANDLES(TAKE)
  if (as_integers) {
    CHECK(given.world == MPI_COMM_WORLD && given.no_comm == MPI_COMM_NULL);
    CHECK(given.pair == MPI_DOUBLE_INT && given.sum == MPI_SUM && given.no_file == MPI_FILE_NULL);
    CHECK(given.no_request == MPI_REQUEST_NULL && given.returns == MPI_ERRORS_RETURN);
  }
  use_predefined(given);
  use_made(given, (int)*numbers);

  /* The ABIs number this class differently. */
  int error_class;
  MPI_Comm_set_errhandler(given.world, given.own);
  MPI_Error_class(MPI_Bcast(&error_class, 1, MPI_INT, 99, MPI_COMM_WORLD), &error_class);
  CHECK(error_class == MPI_ERR_ROOT);
  MPI_Comm_set_errhandler(given.world, given.returns);
  MPI_Error_class(MPI_Comm_free(&given.world), &error_class);
  CHECK(error_class == MPI_ERR_COMM);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

void check_callbacks(void) {
  CHECK(handled_class == MPI_ERR_ROOT && deleted_on_world == 1 && freed_requests == 1);
}
