"""Forming a world with no controller, by exchanging cards through a key-value store."""

import contextlib
import itertools
from collections.abc import Iterator

from troupe._core import Communicator
from troupe._errors import describe
from troupe._exchange import Meeting, exchange, retract
from troupe._worlds import Membership

# A member that comes at the last moment still needs time to connect.
_LEAST_TIME_TO_CONNECT = 10.0


def join(meeting: Meeting, place: str, membership: Membership) -> Communicator:
    """Returns once this member has all cards. On failure, it leaves the world."""
    with _joining(meeting, place, membership) as communicator:
        return communicator


def join_together(meeting: Meeting, place: str, membership: Membership) -> Communicator:
    """Returns once every member has joined, and so has finished with the store."""
    with _joining(meeting, place, membership) as communicator:
        communicator.barrier(timeout=max(meeting.seconds_left(), _LEAST_TIME_TO_CONNECT))
        return communicator


@contextlib.contextmanager
def _joining(meeting: Meeting, place: str, membership: Membership) -> Iterator[Communicator]:
    turns, exchanges = itertools.count(), []
    try:
        # If the members are on several nodes, a second turn adds their network addresses.
        while membership.communicator is None:
            exchanges.append(exchange(meeting, f"{place}.{next(turns)}", card=membership.card))
            membership.join([entry["card"] for entry in exchanges[-1]])
        membership.make_connections()
        yield membership.communicator
    except BaseException as error:
        membership.leave(0)
        if meeting.rank == 0:  # Cards hold secrets, and a dead member never deletes its copy.
            for entries in exchanges:
                retract(meeting, entries, f"rank 0 has given up, after {describe(error)}")
        raise
