"""What runs in a worker of Dask, on its event loop, to make it a member of a world."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from troupe import _core
from troupe._pools import dask_workers_here
from troupe._worlds import Membership

# By the token of each attempt to form a world.
_memberships: dict[str, Membership] = {}
# Calls come by separate connections, so a worker that was blocked may get `leave` before `begin`.
_left_before_beginning: set[str] = set()


async def answer(step: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
    """Returns an exception, as Dask logs the arguments of a call that raises. Cards are secret."""
    try:
        return await step(*arguments)
    except Exception as error:
        return error


async def begin(token: str, name: str) -> str | None:
    if token in _left_before_beginning:
        _left_before_beginning.remove(token)
        return None
    if len(dask_workers_here()) > 1:
        raise ValueError(
            "several workers share the process, but each rank needs its own; start the cluster "
            "with processes=True"
        )
    membership = _memberships[token] = Membership(name)
    return membership.card


async def join(token: str, cards: list[str]) -> str | None:
    """Returns a new card if the members must exchange them again."""
    membership = _memberships[token]
    if len(cards) > 1:
        _core.refuse_other_mpi("joining a world")
    if not membership.join(cards):
        return membership.card
    membership.make_connections()
    return None


async def leave(token: str, timeout: float) -> None:
    if membership := _memberships.pop(token, None):
        await asyncio.to_thread(membership.leave, timeout)
    else:
        _left_before_beginning.add(token)


async def ask(cards: dict[int, str]) -> list[tuple[int, bytes]]:
    """What those members on this host are waiting for."""
    return list((await asyncio.to_thread(_core.ask_members, cards)).items())
