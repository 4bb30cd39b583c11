/* The functions that are not the same in Fortran as in C. The generator reads their signatures
 * here, in place of those in mpi-functions.h. One that is LEGACY is in no interface, nor in
 * mpi_f08. */
#pragma once

#include "fortran/arguments.h"

#define ADAPTER(result, name, parameters) static result fortran_##name parameters
#define LEGACY(result, name, parameters) static result fortran_##name parameters

/* There is no command line. */

ADAPTER(int, MPI_Init, (void)) { return PMPI_Init(NULL, NULL); }

ADAPTER(int, MPI_Init_thread, (int required, int* provided)) {
  return PMPI_Init_thread(NULL, NULL, required, provided);
}

ADAPTER(int, MPI_Info_create_env, (MPI_Info * info)) { return PMPI_Info_create_env(0, NULL, info); }

ADAPTER(void, MPI_Pcontrol, (int level)) { PMPI_Pcontrol(level); }

/* The compiler must assume that a call reads and writes its argument. */
ADAPTER(void, MPI_F_sync_reg, (const void* location)) { (void)location; }

/* Attributes */

ADAPTER(int, MPI_Comm_create_keyval,
        (FortranFunction * comm_copy_attr_fn, FortranFunction* comm_delete_attr_fn,
         int* comm_keyval, MPI_Aint extra_state)) {
  return troupe_fortran_Comm_create_key(comm_copy_attr_fn, comm_delete_attr_fn, comm_keyval,
                                        extra_state, false);
}
ADAPTER(int, MPI_Comm_set_attr, (MPI_Comm comm, int comm_keyval, MPI_Aint attribute_val)) {
  return troupe_fortran_Comm_set(comm, comm_keyval, attribute_val);
}
ADAPTER(int, MPI_Comm_get_attr,
        (MPI_Comm comm, int comm_keyval, MPI_Aint* attribute_val, int* flag)) {
  return troupe_fortran_Comm_get(comm, comm_keyval, attribute_val, flag);
}

ADAPTER(int, MPI_Type_create_keyval,
        (FortranFunction * type_copy_attr_fn, FortranFunction* type_delete_attr_fn,
         int* type_keyval, MPI_Aint extra_state)) {
  return troupe_fortran_Type_create_key(type_copy_attr_fn, type_delete_attr_fn, type_keyval,
                                        extra_state, false);
}
ADAPTER(int, MPI_Type_set_attr, (MPI_Datatype datatype, int type_keyval, MPI_Aint attribute_val)) {
  return troupe_fortran_Type_set(datatype, type_keyval, attribute_val);
}
ADAPTER(int, MPI_Type_get_attr,
        (MPI_Datatype datatype, int type_keyval, MPI_Aint* attribute_val, int* flag)) {
  return troupe_fortran_Type_get(datatype, type_keyval, attribute_val, flag);
}

ADAPTER(int, MPI_Win_create_keyval,
        (FortranFunction * win_copy_attr_fn, FortranFunction* win_delete_attr_fn, int* win_keyval,
         MPI_Aint extra_state)) {
  return troupe_fortran_Win_create_key(win_copy_attr_fn, win_delete_attr_fn, win_keyval,
                                       extra_state, false);
}
ADAPTER(int, MPI_Win_set_attr, (MPI_Win win, int win_keyval, MPI_Aint attribute_val)) {
  return troupe_fortran_Win_set(win, win_keyval, attribute_val);
}
ADAPTER(int, MPI_Win_get_attr, (MPI_Win win, int win_keyval, MPI_Aint* attribute_val, int* flag)) {
  return troupe_fortran_Win_get(win, win_keyval, attribute_val, flag);
}

LEGACY(int, MPI_Keyval_create,
       (FortranFunction * copy_fn, FortranFunction* delete_fn, int* keyval, int extra_state)) {
  return troupe_fortran_Comm_create_key(copy_fn, delete_fn, keyval, extra_state, true);
}
LEGACY(int, MPI_Attr_put, (MPI_Comm comm, int keyval, int attribute_val)) {
  return troupe_fortran_Comm_set(comm, keyval, attribute_val);
}
LEGACY(int, MPI_Attr_get, (MPI_Comm comm, int keyval, int* attribute_val, int* flag)) {
  MPI_Aint value = *attribute_val;
  const int code = troupe_fortran_Comm_get(comm, keyval, &value, flag);
  *attribute_val = (int)value;
  return code;
}

/* The standard's own callbacks, to which the generator gives their names. */

#define UNUSED __attribute__((unused))
/* NOLINTBEGIN(misc-definitions-in-headers) */
void copy_nothing(UNUSED int* owner, UNUSED int* key, UNUSED void* state, UNUSED void* value,
                  UNUSED void* copy, int* flag, int* code) {
  *flag = 0;
  *code = MPI_SUCCESS;
}
void share_wide(UNUSED int* owner, UNUSED int* key, UNUSED void* state, const MPI_Aint* value,
                MPI_Aint* copy, int* flag, int* code) {
  *copy = *value;
  *flag = 1;
  *code = MPI_SUCCESS;
}
void share_narrow(UNUSED int* owner, UNUSED int* key, UNUSED void* state, const int* value,
                  int* copy, int* flag, int* code) {
  *copy = *value;
  *flag = 1;
  *code = MPI_SUCCESS;
}
void erase_nothing(UNUSED int* owner, UNUSED int* key, UNUSED void* value, UNUSED void* state,
                   int* code) {
  *code = MPI_SUCCESS;
}
/* NOLINTEND(misc-definitions-in-headers) */

/* Callbacks that are given a handle */

ADAPTER(int, MPI_Op_create, (FortranFunction * user_fn, int commute, MPI_Op* op)) {
  return troupe_fortran_Op_create(user_fn, commute, op);
}
ADAPTER(int, MPI_Op_create_c, (FortranFunction * user_fn, int commute, MPI_Op* op)) {
  return troupe_fortran_Op_create_c(user_fn, commute, op);
}
ADAPTER(int, MPI_Comm_create_errhandler,
        (FortranFunction * comm_errhandler_fn, MPI_Errhandler* errhandler)) {
  return troupe_fortran_Comm_create_errhandler(comm_errhandler_fn, errhandler);
}
ADAPTER(int, MPI_File_create_errhandler,
        (FortranFunction * file_errhandler_fn, MPI_Errhandler* errhandler)) {
  return troupe_fortran_File_create_errhandler(file_errhandler_fn, errhandler);
}
ADAPTER(int, MPI_Session_create_errhandler,
        (FortranFunction * session_errhandler_fn, MPI_Errhandler* errhandler)) {
  return troupe_fortran_Session_create_errhandler(session_errhandler_fn, errhandler);
}
ADAPTER(int, MPI_Win_create_errhandler,
        (FortranFunction * win_errhandler_fn, MPI_Errhandler* errhandler)) {
  return troupe_fortran_Win_create_errhandler(win_errhandler_fn, errhandler);
}

/* Callbacks that return their code in a last argument */

typedef struct {
  FortranFunction *query, *release, *cancel;
  MPI_Aint* state;
} GeneralizedRequest;

static int query_request(void* request, MPI_Status* status) {
  const GeneralizedRequest* own = request;
  int code = MPI_SUCCESS;
  ((void (*)(MPI_Aint*, MPI_Status*, int*))own->query)(own->state, status, &code);
  return code;
}

static int release_request(void* request) {
  GeneralizedRequest* own = request;
  int code = MPI_SUCCESS;
  ((void (*)(MPI_Aint*, int*))own->release)(own->state, &code);
  free(own);
  return code;
}

static int cancel_request(void* request, int is_complete) {
  const GeneralizedRequest* own = request;
  int code = MPI_SUCCESS;
  ((void (*)(MPI_Aint*, int*, int*))own->cancel)(own->state, &is_complete, &code);
  return code;
}

ADAPTER(int, MPI_Grequest_start,
        (FortranFunction * query_fn, FortranFunction* free_fn, FortranFunction* cancel_fn,
         MPI_Aint* extra_state, MPI_Request* request)) {
  GeneralizedRequest* own = malloc(sizeof *own);
  if (own == NULL) return MPI_ERR_NO_MEM;
  *own = (GeneralizedRequest){query_fn, free_fn, cancel_fn, extra_state};
  return PMPI_Grequest_start(query_request, release_request, cancel_request, own, request);
}

typedef struct {
  FortranFunction *read, *write, *extent;
  MPI_Aint state;
} Representation;

/* On a little-endian machine, a pointer to a wide integer serves for a narrow one too. */
static int convert(FortranFunction* function, void* items, MPI_Datatype type, MPI_Count count,
                   void* stored, MPI_Offset position, Representation* own) {
  int code = MPI_SUCCESS;
  int fortran_type = PMPI_Type_toint(type);
  ((void (*)(void*, int*, MPI_Count*, void*, MPI_Offset*, MPI_Aint*, int*))function)(
      items, &fortran_type, &count, stored, &position, &own->state, &code);
  return code;
}

static int decode(void* items, MPI_Datatype type, MPI_Count count, void* stored,
                  MPI_Offset position, void* own) {
  return convert(((Representation*)own)->read, items, type, count, stored, position, own);
}

static int encode(void* items, MPI_Datatype type, MPI_Count count, void* stored,
                  MPI_Offset position, void* own) {
  return convert(((Representation*)own)->write, items, type, count, stored, position, own);
}

static int find_extent(MPI_Datatype type, MPI_Aint* extent, void* representation) {
  Representation* own = representation;
  int code = MPI_SUCCESS;
  int fortran_type = PMPI_Type_toint(type);
  ((void (*)(int*, MPI_Aint*, MPI_Aint*, int*))own->extent)(&fortran_type, extent, &own->state,
                                                            &code);
  return code;
}

/* Only its address matters. */
LEGACY(void, MPI_CONVERSION_FN_NULL, (void)) {}
extern FortranFunction no_conversion __asm__("mpi_conversion_fn_null_");
extern FortranFunction no_modern_conversion __asm__(
    "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null") __attribute__((weak));
extern FortranFunction no_large_conversion __asm__(
    "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c") __attribute__((weak));

static bool converts(FortranFunction* function) {
  return function != no_conversion && function != no_modern_conversion &&
         function != no_large_conversion;
}

ADAPTER(int, MPI_Register_datarep_c,
        (const char* datarep, FortranFunction* read_conversion_fn,
         FortranFunction* write_conversion_fn, FortranFunction* dtype_file_extent_fn,
         MPI_Aint extra_state)) {
  Representation* own = malloc(sizeof *own); /* It lasts as long as the process. */
  if (own == NULL) return MPI_ERR_NO_MEM;
  *own =
      (Representation){read_conversion_fn, write_conversion_fn, dtype_file_extent_fn, extra_state};
  return PMPI_Register_datarep_c(datarep, converts(own->read) ? decode : NULL,
                                 converts(own->write) ? encode : NULL, find_extent, own);
}

ADAPTER(int, MPI_Register_datarep,
        (const char* datarep, FortranFunction* read_conversion_fn,
         FortranFunction* write_conversion_fn, FortranFunction* dtype_file_extent_fn,
         MPI_Aint extra_state)) {
  return fortran_MPI_Register_datarep_c(datarep, read_conversion_fn, write_conversion_fn,
                                        dtype_file_extent_fn, extra_state);
}

/* Removed in MPI 3.0, and still common. Their addresses are plain integers. */

LEGACY(int, MPI_Address, (const void* location, int* address)) {
  *address = (int)(intptr_t)location; /* Differences between such are still right. */
  return MPI_SUCCESS;
}

static int give_bound(MPI_Datatype type, int lower_weight, int extent_weight, int* result) {
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  const int code = PMPI_Type_get_extent(type, &lower, &extent);
  *result = (int)(lower_weight * lower + extent_weight * extent);
  return code;
}
LEGACY(int, MPI_Type_extent, (MPI_Datatype datatype, int* extent)) {
  return give_bound(datatype, 0, 1, extent);
}
LEGACY(int, MPI_Type_lb, (MPI_Datatype datatype, int* bound)) {
  return give_bound(datatype, 1, 0, bound);
}
LEGACY(int, MPI_Type_ub, (MPI_Datatype datatype, int* bound)) {
  return give_bound(datatype, 1, 1, bound);
}

static MPI_Aint* widened(const int* values, int count) {
  MPI_Aint* wide = malloc(sizeof *wide * (size_t)(count > 0 ? count : 1));
  for (int each = 0; wide != NULL && each < count; ++each) wide[each] = values[each];
  return wide;
}
LEGACY(int, MPI_Type_hvector,
       (int count, int blocklength, int stride, MPI_Datatype oldtype, MPI_Datatype* newtype)) {
  return PMPI_Type_create_hvector(count, blocklength, stride, oldtype, newtype);
}
LEGACY(int, MPI_Type_hindexed,
       (int count, const int lengths[], const int displacements[], MPI_Datatype oldtype,
        MPI_Datatype* newtype)) {
  TEMPORARY MPI_Aint* wide = widened(displacements, count);
  return PMPI_Type_create_hindexed(count, lengths, wide, oldtype, newtype);
}
LEGACY(int, MPI_Type_struct,
       (int count, const int lengths[], const int displacements[],
        const MPI_Datatype array_of_types[], MPI_Datatype* newtype)) {
  TEMPORARY MPI_Aint* wide = widened(displacements, count);
  return PMPI_Type_create_struct(count, lengths, wide, array_of_types, newtype);
}

LEGACY(int, MPI_Errhandler_create, (FortranFunction * function, MPI_Errhandler* errhandler)) {
  return troupe_fortran_Comm_create_errhandler(function, errhandler);
}
LEGACY(int, MPI_Errhandler_set, (MPI_Comm comm, MPI_Errhandler errhandler)) {
  return PMPI_Comm_set_errhandler(comm, errhandler);
}
LEGACY(int, MPI_Errhandler_get, (MPI_Comm comm, MPI_Errhandler* errhandler)) {
  return PMPI_Comm_get_errhandler(comm, errhandler);
}
