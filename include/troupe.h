/* Forming an MPI world from processes that are already running, with no launcher. Whatever controls
 * them collects a card from each, and hands the list to all:
 *
 *   troupe_create_member(&member);
 *   do {
 *     cards = exchange(troupe_card(member));
 *   } while (troupe_join(member, size, cards, 60, &comm) == TROUPE_EXCHANGE_AGAIN);
 *
 * These return MPI's error codes, for MPI_Error_string, and call no error handler. docs/actors.md
 * has more. */
#ifndef TROUPE_H
#define TROUPE_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One process's part in one world. A process may have any number. */
typedef struct troupe_member troupe_member;

/* The members are on several nodes, so all have new cards, which say how to reach them there. */
#define TROUPE_EXCHANGE_AGAIN (-1)

int troupe_create_member(troupe_member** member);

/* One line of printable text, which holds a secret. It lasts until the member's next call. */
const char* troupe_card(const troupe_member* member);

/* The member's rank is the position of its card. Waits at most `timeout` seconds for the others.
 * The first world that a process joins is its MPI_COMM_WORLD, and needs no MPI_Init. */
int troupe_join(troupe_member* member, int size, const char* const cards[], double timeout,
                MPI_Comm* comm);

/* Waits at most `timeout` seconds for the others to leave too, closes the world, and frees the
 * member and the communicator that it gave. A world that is some member's MPI_COMM_WORLD goes on
 * serving as that. */
int troupe_leave(troupe_member** member, double timeout);

#ifdef __cplusplus
}
#endif

#endif
