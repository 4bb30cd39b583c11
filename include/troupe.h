/* Forming an MPI world from processes that are already running, with no launcher. Whatever controls
 * them collects a card from each, and hands the list to all:
 *
 *   troupe_create_member(&member);
 *   do {
 *     cards = exchange(troupe_card(member));
 *   } while (troupe_join(member, size, cards, 60, &comm) == TROUPE_EXCHANGE_AGAIN);
 *
 * The functions return MPI's error codes, which MPI_Error_string explains, and call no error
 * handler. docs/c-reference.md is made from the comments below. */
#ifndef TROUPE_H
#define TROUPE_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/** One process's membership of one world. It is opaque, and a process may have any number. */
typedef struct troupe_member troupe_member;

/**
 * What `troupe_join` returns when the members turn out to be on several nodes. Every member then
 * has a new card, with its network address. Exchange the cards, and call `troupe_join` again.
 */
#define TROUPE_EXCHANGE_AGAIN (-1)

/**
 * Makes a member that has not joined a world yet. It involves no other process.
 *
 * :param member: Receives the member. Free it with `troupe_leave`.
 * :returns: `MPI_SUCCESS`, or an error code, as when MPI has been initialised too early.
 */
int troupe_create_member(troupe_member** member);

/**
 * Gives a member's card, which tells the other members how to reach it. The card holds a secret, so
 * pass it only to them.
 *
 * :param member: A member from `troupe_create_member`.
 * :returns: One line of printable text, which is valid until the next call on this member.
 */
const char* troupe_card(const troupe_member* member);

/**
 * Joins the world of the members whose cards are given. All of them must call it, with the same
 * list. The first world that a process joins is its `MPI_COMM_WORLD`, and needs no `MPI_Init`.
 * If that world fails or closes before MPI has been used, the next one takes its place. Otherwise
 * `MPI_COMM_WORLD` never changes, and gives errors in a newcomer to a later world of its members.
 *
 * :param member: This process's member. It can join only one world.
 * :param size: The number of cards, which is the number of ranks in the world.
 * :param cards: Every member's latest card. A member's rank is the position of its card.
 * :param timeout: Seconds to wait for the other members to join.
 * :param comm: Receives the world's communicator on success, and otherwise `MPI_COMM_NULL`.
 * :returns: `MPI_SUCCESS`, `TROUPE_EXCHANGE_AGAIN`, or an error code. The error's class is
 *   `MPI_ERR_ARG` if a card is unreadable or repeated or this member's is missing, and
 *   `MPI_ERR_PENDING` if a member has not joined in time.
 */
int troupe_join(troupe_member* member, int size, const char* const cards[], double timeout,
                MPI_Comm* comm);

/**
 * Closes the member's world, and frees the member and the communicator that `troupe_join` gave. A
 * world that is some member's `MPI_COMM_WORLD` goes on serving as that.
 *
 * :param member: The member, which need not have joined. It is set to NULL.
 * :param timeout: Seconds to wait for the other members to leave too, before leaving without them.
 * :returns: `MPI_SUCCESS`, or an error code.
 */
int troupe_leave(troupe_member** member, double timeout);

#ifdef __cplusplus
}
#endif

#endif
