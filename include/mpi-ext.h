/* Troupe's extensions to MPI, for lost ranks and for GPUs. docs/fault-tolerance.md and docs/gpus.md
 * describe them. */
#ifndef TROUPE_MPI_EXT_H
#define TROUPE_MPI_EXT_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The error classes of a lost rank, of a receive from any source that goes on although a possible
 * sender is lost, and of a revoked communicator. */
#ifndef MPIX_ERR_PROC_FAILED
#define MPIX_ERR_PROC_FAILED MPI_ERR_PROC_ABORTED
#endif
#define MPIX_ERR_PROC_FAILED_PENDING 102
#define MPIX_ERR_REVOKED 103

#define TROUPE_FAULT_FUNCTION(name, ...) \
  int name(__VA_ARGS__);                 \
  int P##name(__VA_ARGS__)

/* Fails every pending and later call on the communicator, on all ranks, except those below. */
TROUPE_FAULT_FUNCTION(MPIX_Comm_revoke, MPI_Comm comm);
TROUPE_FAULT_FUNCTION(MPIX_Comm_is_revoked, MPI_Comm comm, int* flag);
/* These are collective over the ranks that are left, and give them all the same result. */
TROUPE_FAULT_FUNCTION(MPIX_Comm_shrink, MPI_Comm comm, MPI_Comm* newcomm);
TROUPE_FAULT_FUNCTION(MPIX_Comm_agree, MPI_Comm comm, int* flag);
TROUPE_FAULT_FUNCTION(MPIX_Comm_iagree, MPI_Comm comm, int* flag, MPI_Request* request);
/* These are local. The last two are the older form of the first two. */
TROUPE_FAULT_FUNCTION(MPIX_Comm_get_failed, MPI_Comm comm, MPI_Group* failedgrp);
TROUPE_FAULT_FUNCTION(MPIX_Comm_ack_failed, MPI_Comm comm, int num_to_ack, int* num_acked);
TROUPE_FAULT_FUNCTION(MPIX_Comm_failure_ack, MPI_Comm comm);
TROUPE_FAULT_FUNCTION(MPIX_Comm_failure_get_acked, MPI_Comm comm, MPI_Group* failedgrp);

#undef TROUPE_FAULT_FUNCTION

/* Whether this Troupe was built with device support. */
/* clang-format off */
#define MPIX_CUDA_AWARE_SUPPORT @TROUPE_HAS_CUDA@
/* clang-format on */

/* 1 if it was, and this process has a CUDA driver and a GPU. It may be called at any time, and does
 * not initialise CUDA. */
int MPIX_Query_cuda_support(void);
int PMPIX_Query_cuda_support(void);

/* The ordinal, for cudaSetDevice, of a GPU near this rank's CPUs. The ranks of a host get different
 * ones while there are enough. */
int MPIX_Get_nearest_gpu(int* ordinal);
int PMPIX_Get_nearest_gpu(int* ordinal);

/* These run in order with the rest of `stream`, a cudaStream_t or a CUstream, and do not wait for
 * it. All ranks make them in one order, with contiguous buffers that are all on GPUs. If they are
 * all in host memory instead, the stream is ignored and the call completes before it returns. */
#define TROUPE_STREAM_FUNCTION(name, ...)             \
  int name(__VA_ARGS__, MPI_Comm comm, void* stream); \
  int P##name(__VA_ARGS__, MPI_Comm comm, void* stream)

TROUPE_STREAM_FUNCTION(MPIX_Bcast_on_stream, void* buffer, MPI_Count count, MPI_Datatype datatype,
                       int root);
TROUPE_STREAM_FUNCTION(MPIX_Reduce_on_stream, const void* sendbuf, void* recvbuf, MPI_Count count,
                       MPI_Datatype datatype, MPI_Op op, int root);
TROUPE_STREAM_FUNCTION(MPIX_Allreduce_on_stream, const void* sendbuf, void* recvbuf,
                       MPI_Count count, MPI_Datatype datatype, MPI_Op op);
TROUPE_STREAM_FUNCTION(MPIX_Reduce_scatter_on_stream, const void* sendbuf, void* recvbuf,
                       const int recvcounts[], MPI_Datatype datatype, MPI_Op op);
TROUPE_STREAM_FUNCTION(MPIX_Reduce_scatter_block_on_stream, const void* sendbuf, void* recvbuf,
                       MPI_Count recvcount, MPI_Datatype datatype, MPI_Op op);
TROUPE_STREAM_FUNCTION(MPIX_Gather_on_stream, const void* sendbuf, MPI_Count sendcount,
                       MPI_Datatype sendtype, void* recvbuf, MPI_Count recvcount,
                       MPI_Datatype recvtype, int root);
TROUPE_STREAM_FUNCTION(MPIX_Gatherv_on_stream, const void* sendbuf, MPI_Count sendcount,
                       MPI_Datatype sendtype, void* recvbuf, const int recvcounts[],
                       const int rdispls[], MPI_Datatype recvtype, int root);
TROUPE_STREAM_FUNCTION(MPIX_Scatter_on_stream, const void* sendbuf, MPI_Count sendcount,
                       MPI_Datatype sendtype, void* recvbuf, MPI_Count recvcount,
                       MPI_Datatype recvtype, int root);
TROUPE_STREAM_FUNCTION(MPIX_Scatterv_on_stream, const void* sendbuf, const int sendcounts[],
                       const int sdispls[], MPI_Datatype sendtype, void* recvbuf,
                       MPI_Count recvcount, MPI_Datatype recvtype, int root);
TROUPE_STREAM_FUNCTION(MPIX_Allgather_on_stream, const void* sendbuf, MPI_Count sendcount,
                       MPI_Datatype sendtype, void* recvbuf, MPI_Count recvcount,
                       MPI_Datatype recvtype);
TROUPE_STREAM_FUNCTION(MPIX_Allgatherv_on_stream, const void* sendbuf, MPI_Count sendcount,
                       MPI_Datatype sendtype, void* recvbuf, const int recvcounts[],
                       const int rdispls[], MPI_Datatype recvtype);
TROUPE_STREAM_FUNCTION(MPIX_Alltoall_on_stream, const void* sendbuf, MPI_Count sendcount,
                       MPI_Datatype sendtype, void* recvbuf, MPI_Count recvcount,
                       MPI_Datatype recvtype);
TROUPE_STREAM_FUNCTION(MPIX_Alltoallv_on_stream, const void* sendbuf, const int sendcounts[],
                       const int sdispls[], MPI_Datatype sendtype, void* recvbuf,
                       const int recvcounts[], const int rdispls[], MPI_Datatype recvtype);

/* These match only each other, in the order of the calls, and their sizes must be equal. A send may
 * hold its stream until the receive runs, so exchanges need the third. */
TROUPE_STREAM_FUNCTION(MPIX_Send_on_stream, const void* buf, MPI_Count count, MPI_Datatype datatype,
                       int dest);
TROUPE_STREAM_FUNCTION(MPIX_Recv_on_stream, void* buf, MPI_Count count, MPI_Datatype datatype,
                       int source);
TROUPE_STREAM_FUNCTION(MPIX_Sendrecv_on_stream, const void* sendbuf, MPI_Count sendcount,
                       MPI_Datatype sendtype, int dest, void* recvbuf, MPI_Count recvcount,
                       MPI_Datatype recvtype, int source);

#undef TROUPE_STREAM_FUNCTION

#ifdef __cplusplus
}
#endif

#endif
