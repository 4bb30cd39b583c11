// The functions that Troupe does not implement. Each raises an error that names it.
#include <tuple>

#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

void refuse(Call& /*call*/, auto... /*arguments*/) {
  fail(ErrorClass::unsupported, "Troupe does not implement this function");
}

// For a function whose argument number `index` is the communicator that takes its errors.
template <std::size_t index>
void refuse_on(Call& call, auto... arguments) {
  call.communicator(std::get<index>(std::tuple(arguments...)));
  refuse(call);
}

}  // namespace

// Starting and connecting processes
TROUPE_ENTRY(MPI_Close_port, 1, refuse);
TROUPE_ENTRY(MPI_Comm_accept, 5, refuse_on<3>);
TROUPE_ENTRY(MPI_Comm_connect, 5, refuse_on<3>);
TROUPE_ENTRY(MPI_Comm_join, 2, refuse);
TROUPE_ENTRY(MPI_Comm_spawn, 8, refuse_on<5>);
TROUPE_ENTRY(MPI_Comm_spawn_multiple, 9, refuse_on<6>);
TROUPE_ENTRY(MPI_Lookup_name, 3, refuse);
TROUPE_ENTRY(MPI_Open_port, 2, refuse);
TROUPE_ENTRY(MPI_Publish_name, 3, refuse);
TROUPE_ENTRY(MPI_Unpublish_name, 3, refuse);

// One-sided communication
TROUPE_ENTRY_AND_LARGE(MPI_Accumulate, 9, refuse);
TROUPE_ENTRY(MPI_Compare_and_swap, 7, refuse);
TROUPE_ENTRY(MPI_Fetch_and_op, 7, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Get, 8, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Get_accumulate, 12, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Put, 8, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Raccumulate, 10, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Rget, 9, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Rget_accumulate, 13, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Rput, 9, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Win_allocate, 6, refuse_on<3>);
TROUPE_ENTRY_AND_LARGE(MPI_Win_allocate_shared, 6, refuse_on<3>);
TROUPE_ENTRY(MPI_Win_attach, 3, refuse);
TROUPE_ENTRY(MPI_Win_call_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_Win_complete, 1, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Win_create, 6, refuse_on<4>);
TROUPE_ENTRY(MPI_Win_create_dynamic, 3, refuse_on<1>);
TROUPE_ENTRY(MPI_Win_create_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_Win_create_keyval, 4, refuse);
TROUPE_ENTRY(MPI_Win_delete_attr, 2, refuse);
TROUPE_ENTRY(MPI_Win_detach, 2, refuse);
TROUPE_ENTRY(MPI_Win_fence, 2, refuse);
TROUPE_ENTRY(MPI_Win_flush, 2, refuse);
TROUPE_ENTRY(MPI_Win_flush_all, 1, refuse);
TROUPE_ENTRY(MPI_Win_flush_local, 2, refuse);
TROUPE_ENTRY(MPI_Win_flush_local_all, 1, refuse);
TROUPE_ENTRY(MPI_Win_free, 1, refuse);
TROUPE_ENTRY(MPI_Win_free_keyval, 1, refuse);
TROUPE_ENTRY(MPI_Win_get_attr, 4, refuse);
TROUPE_ENTRY(MPI_Win_get_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_Win_get_group, 2, refuse);
TROUPE_ENTRY(MPI_Win_get_info, 2, refuse);
TROUPE_ENTRY(MPI_Win_get_name, 3, refuse);
TROUPE_ENTRY(MPI_Win_lock, 4, refuse);
TROUPE_ENTRY(MPI_Win_lock_all, 2, refuse);
TROUPE_ENTRY(MPI_Win_post, 3, refuse);
TROUPE_ENTRY(MPI_Win_set_attr, 3, refuse);
TROUPE_ENTRY(MPI_Win_set_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_Win_set_info, 2, refuse);
TROUPE_ENTRY(MPI_Win_set_name, 2, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Win_shared_query, 5, refuse);
TROUPE_ENTRY(MPI_Win_start, 3, refuse);
TROUPE_ENTRY(MPI_Win_sync, 1, refuse);
TROUPE_ENTRY(MPI_Win_test, 2, refuse);
TROUPE_ENTRY(MPI_Win_unlock, 2, refuse);
TROUPE_ENTRY(MPI_Win_unlock_all, 1, refuse);
TROUPE_ENTRY(MPI_Win_wait, 1, refuse);

// Files
TROUPE_ENTRY(MPI_File_call_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_File_close, 1, refuse);
TROUPE_ENTRY(MPI_File_create_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_File_delete, 2, refuse);
TROUPE_ENTRY(MPI_File_get_amode, 2, refuse);
TROUPE_ENTRY(MPI_File_get_atomicity, 2, refuse);
TROUPE_ENTRY(MPI_File_get_byte_offset, 3, refuse);
TROUPE_ENTRY(MPI_File_get_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_File_get_group, 2, refuse);
TROUPE_ENTRY(MPI_File_get_info, 2, refuse);
TROUPE_ENTRY(MPI_File_get_position, 2, refuse);
TROUPE_ENTRY(MPI_File_get_position_shared, 2, refuse);
TROUPE_ENTRY(MPI_File_get_size, 2, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_get_type_extent, 3, refuse);
TROUPE_ENTRY(MPI_File_get_view, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iread, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iread_all, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iread_at, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iread_at_all, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iread_shared, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iwrite, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iwrite_all, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iwrite_at, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iwrite_at_all, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_iwrite_shared, 5, refuse);
TROUPE_ENTRY(MPI_File_open, 5, refuse_on<0>);
TROUPE_ENTRY(MPI_File_preallocate, 2, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_all, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_all_begin, 4, refuse);
TROUPE_ENTRY(MPI_File_read_all_end, 3, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_at, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_at_all, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_at_all_begin, 5, refuse);
TROUPE_ENTRY(MPI_File_read_at_all_end, 3, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_ordered, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_ordered_begin, 4, refuse);
TROUPE_ENTRY(MPI_File_read_ordered_end, 3, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_read_shared, 5, refuse);
TROUPE_ENTRY(MPI_File_seek, 3, refuse);
TROUPE_ENTRY(MPI_File_seek_shared, 3, refuse);
TROUPE_ENTRY(MPI_File_set_atomicity, 2, refuse);
TROUPE_ENTRY(MPI_File_set_errhandler, 2, refuse);
TROUPE_ENTRY(MPI_File_set_info, 2, refuse);
TROUPE_ENTRY(MPI_File_set_size, 2, refuse);
TROUPE_ENTRY(MPI_File_set_view, 6, refuse);
TROUPE_ENTRY(MPI_File_sync, 1, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_all, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_all_begin, 4, refuse);
TROUPE_ENTRY(MPI_File_write_all_end, 3, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_at, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_at_all, 6, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_at_all_begin, 5, refuse);
TROUPE_ENTRY(MPI_File_write_at_all_end, 3, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_ordered, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_ordered_begin, 4, refuse);
TROUPE_ENTRY(MPI_File_write_ordered_end, 3, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_File_write_shared, 5, refuse);
TROUPE_ENTRY_AND_LARGE(MPI_Register_datarep, 5, refuse);

}  // namespace troupe::mpi
