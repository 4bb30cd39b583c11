"""Joining and leaving a world that has no launcher and no controller."""

import hashlib
import importlib
import numbers
from typing import Any

from troupe import _core, _leaving, _rendezvous
from troupe._core import Communicator
from troupe._exchange import Meeting
from troupe._stores import open_store
from troupe._timeouts import check_join_timeout
from troupe._worlds import DEFAULT, Membership, is_ray_worker

_memberships: dict[str, Membership] = {}


def join(name: str, rank: int, size: int, store: Any, timeout: float = 60) -> Communicator:
    """Makes this process a rank of a new world, whose members meet through a key-value store.

    Every member calls it, and it returns when all have. They then need the store no more.

    Args:
        name: Tells this world from others in the store. `troupe.world` finds it by that name too.
        rank: This process's number, from 0 to `size - 1`.
        size: The number of members.
        store: The path of a folder that all members see, a store of PyTorch's, the module
            `ray.experimental.internal_kv`, a shared mapping, or any object with the methods
            `set(key, value)` and `get(key)`.
        timeout: Seconds to wait for the other members.

    Returns:
        The communicator of all of the world's ranks.

    Raises:
        ValueError: `rank` is out of range, or this process is in a world of that name.
        troupe.TimeoutError: A rank has not come in time. The message names it.
        troupe.MismatchError: Two processes have the same `rank`, or differ in `size`.
        troupe.PeerLostError: A member has died while joining.
        troupe.Error: The store has failed, or this process has initialised MPI too early.
    """
    _check_arguments(name, rank, size)
    check_join_timeout("troupe.join", timeout)
    keys = open_store("troupe.join", store)
    meeting = Meeting(keys, f"troupe.join: world {name!r}", int(rank), int(size), float(timeout))
    if size > 1:
        _core.refuse_other_mpi("troupe.join")
    membership = Membership(name)
    # A name may hold anything, but a key may have to be a file's name.
    place = "troupe." + hashlib.sha256(name.encode()).hexdigest()[:32]
    communicator = _rendezvous.join_together(meeting, place, membership)
    _memberships[name] = membership
    _leaving.leave_at_exit(membership)
    if size > 1 and is_ray_worker():
        importlib.import_module("troupe.ray._other_mpi").check_results(_has_joined)
    return communicator


def leave(name: str = DEFAULT, timeout: float = 10) -> None:
    """Leaves a world from `troupe.join`, and frees its name. A normal exit does that too.

    Args:
        name: The name that was given to `join`.
        timeout: Seconds to wait for the other members to leave too. After that, they can still
            receive what this one has sent, but their calls that need it fail.

    Raises:
        ValueError: This process has joined no world of that name, or has left it already.
    """
    check_join_timeout("troupe.leave", timeout)
    if (membership := _memberships.pop(name, None)) is None:
        known = ", ".join(map(repr, _memberships)) or "none"
        raise ValueError(
            f"troupe.leave: name is {name!r}, but must be that of a world from troupe.join (this "
            f"process is in {known}); a world from form_world is closed by its driver"
        )
    _leaving.leave_now(membership, float(timeout))


def _has_joined() -> bool:
    return bool(_memberships)


def _check_arguments(name: object, rank: int, size: int) -> None:
    if not isinstance(name, str):
        raise TypeError(f"troupe.join: name is {name!r}, but must be a string")
    for noun, value in (("rank", rank), ("size", size)):
        if not isinstance(value, numbers.Integral):
            raise TypeError(f"troupe.join: {noun} is {value!r}, but must be an integer")
    if size < 1:
        raise ValueError(f"troupe.join: size is {size}, but must be 1 or more")
    if not 0 <= rank < size:
        raise ValueError(f"troupe.join: rank is {rank}, but must be from 0 to {size - 1}")
