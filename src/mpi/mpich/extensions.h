// MPICH's own functions that Troupe does not implement. Each row has the name, how many arguments
// come before Fortran's error code (0 if it has none), and the suffix of its name in mpi_f08.
#pragma once

#define TROUPE_MISSING_EXTENSIONS(X)           \
  X(MPIX_Allreduce_enqueue, 6, f08ts)          \
  X(MPIX_Allreduce_enqueue_c, 6, f08ts)        \
  X(MPIX_Async_get_state, 1, none)             \
  X(MPIX_Async_spawn, 4, none)                 \
  X(MPIX_Async_start, 3, none)                 \
  X(MPIX_Comm_create_errhandler_x, 4, none)    \
  X(MPIX_Comm_get_stream, 3, f08)              \
  X(MPIX_Comm_test_threadcomm, 2, f08)         \
  X(MPIX_File_create_errhandler_x, 4, none)    \
  X(MPIX_Grequest_class_allocate, 3, none)     \
  X(MPIX_Grequest_class_create, 6, none)       \
  X(MPIX_Grequest_start, 7, none)              \
  X(MPIX_Info_set_hex, 4, f08ts)               \
  X(MPIX_Irecv_enqueue, 7, f08ts)              \
  X(MPIX_Irecv_enqueue_c, 7, f08ts)            \
  X(MPIX_Isend_enqueue, 7, f08ts)              \
  X(MPIX_Isend_enqueue_c, 7, f08ts)            \
  X(MPIX_Op_create_x, 5, none)                 \
  X(MPIX_Recv_enqueue, 7, f08ts)               \
  X(MPIX_Recv_enqueue_c, 7, f08ts)             \
  X(MPIX_Request_is_complete, 0, f08)          \
  X(MPIX_Send_enqueue, 6, f08ts)               \
  X(MPIX_Send_enqueue_c, 6, f08ts)             \
  X(MPIX_Session_create_errhandler_x, 4, none) \
  X(MPIX_Start_progress_thread, 1, f08)        \
  X(MPIX_Stop_progress_thread, 1, f08)         \
  X(MPIX_Stream_comm_create, 3, f08)           \
  X(MPIX_Stream_comm_create_multiplex, 4, f08) \
  X(MPIX_Stream_create, 2, f08)                \
  X(MPIX_Stream_free, 1, f08)                  \
  X(MPIX_Stream_irecv, 9, f08ts)               \
  X(MPIX_Stream_irecv_c, 9, f08ts)             \
  X(MPIX_Stream_isend, 9, f08ts)               \
  X(MPIX_Stream_isend_c, 9, f08ts)             \
  X(MPIX_Stream_progress, 1, f08)              \
  X(MPIX_Stream_recv, 9, f08ts)                \
  X(MPIX_Stream_recv_c, 9, f08ts)              \
  X(MPIX_Stream_send, 8, f08ts)                \
  X(MPIX_Stream_send_c, 8, f08ts)              \
  X(MPIX_Threadcomm_finish, 1, f08)            \
  X(MPIX_Threadcomm_free, 1, f08)              \
  X(MPIX_Threadcomm_init, 3, f08)              \
  X(MPIX_Threadcomm_start, 1, f08)             \
  X(MPIX_Type_iov, 5, none)                    \
  X(MPIX_Type_iov_len, 4, none)                \
  X(MPIX_Wait_enqueue, 2, f08)                 \
  X(MPIX_Waitall_enqueue, 3, f08)              \
  X(MPIX_Win_create_errhandler_x, 4, none)

// These are missing only from Fortran.
#define TROUPE_EXTENSIONS_OF_C(X)    \
  X(MPIX_GPU_query_support, 2, f08)  \
  X(MPIX_Query_cuda_support, 0, f08) \
  X(MPIX_Query_hip_support, 0, f08)  \
  X(MPIX_Query_ze_support, 0, f08)
