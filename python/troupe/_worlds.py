"""The worlds that this process is in, by name."""

import importlib
import os
import sys
import threading
import warnings

from troupe import _core, _mpi4py, _pools
from troupe._errors import Error

DEFAULT = "default"

_lock = threading.RLock()
_communicators: dict[str, _core.Communicator] = {}
_has_asked_to_join = False
_world_of_one: _core.Communicator | None = None  # The default world, unless it is a launcher's.


def world(name: str = DEFAULT) -> _core.Communicator:
    """Finds a world that this process belongs to.

    That is one from `troupe.join` or a `form_world`. In a script that has joined none, the default
    world is the job that its launcher started, or a world of one rank if there is no launcher. The
    first call there initialises MPI. A worker of Ray, Dask or `multiprocessing` never gets such a
    world of one.

    Args:
        name: The name that was given to `join` or `form_world`.

    Returns:
        The communicator of all of the world's ranks. After a reform, or a `shrink` of that
        communicator, it is the new one.

    Raises:
        troupe.Error: This process is in no world of that name.
    """
    found = _communicators.get(name)
    if found is not None and found is not _world_of_one:
        return found
    with _lock:
        if name == DEFAULT and name not in _communicators and not _is_actor():
            _open_launched_world()
        if name not in _communicators:
            known = ", ".join(map(repr, _communicators)) or "none"
            raise Error(
                f"troupe.world: this process is in no world named {name!r} (it is in {known}); "
                "form one with form_world or troupe.join first"
            )
        if _communicators[name] is _world_of_one:
            _refuse_in_pool()
        return _communicators[name]


def _open_launched_world() -> None:
    global _world_of_one
    if not _is_launched():
        _refuse_in_pool()  # Before MPI is initialised, so that the worker can still join a world.
    _mpi4py.lead_to_troupe()
    opened = _communicators[DEFAULT] = _core.launched_world(f'world "{DEFAULT}"')
    is_starting = _pools.is_importing_main_module()
    # A rank's children inherit its launcher's variables, but only one process can be that rank.
    if opened.size > 1 or (_is_launched() and not is_starting and not _pools.pool_of_caller()):
        return
    _world_of_one = opened
    if is_starting:  # After an exception here, a Pool would start new workers for ever.
        warnings.warn(
            "troupe.world: a new worker of multiprocessing is running this line, and is alone in "
            'the world that it gets; put the call under `if __name__ == "__main__":`',
            RuntimeWarning,
            stacklevel=3,
        )


def _refuse_in_pool() -> None:
    if pool := _pools.pool_of_caller():
        way = "troupe.dask.form_world" if pool == "Dask" else "troupe.join"
        raise Error(
            f"troupe.world: this is a worker of {pool} that has joined no world, so it would be "
            f"alone in one of its own; form a world with {way} first"
        )


def _is_launched() -> bool:
    return "PMI_RANK" in os.environ or "PMIX_RANK" in os.environ


def note_shrink(survivors: _core.Communicator) -> None:
    """The library calls it when the communicator of a whole world has been shrunk."""
    global _world_of_one
    with _lock:
        for name, communicator in _communicators.items():
            if communicator._world_number == survivors._world_number:
                _communicators[name] = survivors
                if communicator is _world_of_one:
                    _world_of_one = survivors


def has_default_world() -> bool:
    """Whether this process has one already, or a launcher that would give it one."""
    return _is_launched() or DEFAULT in _communicators


def can_join_for_mpi() -> bool:
    """False if MPI_COMM_WORLD is, or is to be, a launched job or a world of one."""
    return _has_asked_to_join or not (has_default_world() or _mpi4py.is_initialized())


def is_ray_worker() -> bool:
    ray = sys.modules.get("ray")
    return bool(
        ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
    )


def _is_actor() -> bool:
    return _has_asked_to_join or is_ray_worker()


class Membership:
    """This process's part in one world that is formed by exchanging cards.

    A private world is a library's own: `world()` does not find it, and it never serves as
    MPI_COMM_WORLD. Its name is only for messages.

    To reform a world, each member of the new one makes a membership, and passes the one that it has
    in the old, if any, as `predecessor`. Each calls `prepare`. Once all have, each calls `commit`.
    Until then, `leave` undoes it, and the old world is as it was.
    """

    def __init__(
        self, name: str, is_private: bool = False, predecessor: "Membership | None" = None
    ) -> None:
        global _has_asked_to_join
        self._name = name
        self._is_private = is_private
        self._predecessor = predecessor
        self._holds_name = False
        if not is_private:
            self._check_name()
            _mpi4py.check_not_too_early()
            _has_asked_to_join = True
        self._is_before_mpi = not is_private and not _mpi4py.is_initialized()
        if is_ray_worker():
            importlib.import_module("troupe.ray._methods").watch()
            importlib.import_module("troupe.ray._cluster").show_cluster_to_library()
        self._member: _core.Member = (
            _core.Member(is_private, predecessor._member)
            if predecessor
            else _core.Member(is_private)
        )
        self.communicator: _core.Communicator | None = None

    def _check_name(self) -> None:
        if self._name == DEFAULT and _world_of_one is not None:
            raise Error(
                "joining a world: troupe.world() was called too early, here or before a fork, so "
                "this process's default world has one rank for good. Start a new process, and "
                "join before that call"
            )
        inherits_name = self._predecessor is not None and self._predecessor._holds_name
        if self._name in _communicators and not inherits_name:
            raise ValueError(
                f"this process is in a world named {self._name!r} already; close that first, or "
                "choose another name"
            )

    @property
    def card(self) -> str:
        return self._member.card

    def join(self, cards: list[str]) -> bool:
        """Waits for nobody. False if every member has a new card, to be exchanged again."""
        with _lock:
            has_joined = self.prepare(cards)
            if has_joined and not self._is_private:
                self.commit()
            return has_joined

    def prepare(self, cards: list[str]) -> bool:
        """Like `join`, but `world()` does not give the new world yet."""
        if not self._is_private:
            self._check_name()
        self.communicator = self._member.join(cards, f'world "{self._name}"')
        return self.communicator is not None

    def commit(self) -> None:
        """Makes `world()` give the new world, and leaves the predecessor's."""
        assert self.communicator is not None
        with _lock:
            self._check_name()
            predecessor, self._predecessor = self._predecessor, None
            _communicators[self._name] = self.communicator
            self._holds_name = True
            _mpi4py.lead_to_troupe()
            if predecessor:
                predecessor._holds_name = False
                self._member.take_over(
                    predecessor._member,
                    f'world "{self._name}" has been reformed; if this actor is still a member, '
                    "troupe.world() gives the new communicator, and troupe.world().mpi4py() the "
                    "same for MPI code",
                )
            if self._is_before_mpi:
                _mpi4py.finish_initialization()

    def connect(
        self, size: int, cards: dict[int, str], token: int, name: str
    ) -> _core.Communicator | None:
        """In place of `join`, for a private world whose members meet only as they need each other.

        Returns:
            A communicator of the ranks whose cards are given, and another for each `token`. None if
            they all have new cards, to be exchanged again.
        """
        return self._member.connect(size, cards, token, name)

    def can_connect(self, rank: int, card: str) -> bool:
        """False if that rank is lost or is another process, or that process has another rank."""
        return self._member.can_connect(rank, card)

    def disconnect(self, rank: int, reason: str) -> None:
        """Stops all transfers with a connected rank, for good. It concerns no third member."""
        self._member.disconnect(rank, reason)

    def make_connections(self) -> None:
        """For members that join at the same time; src/runtime/membership.h says why."""
        self._member.make_connections()

    def leave(self, timeout: float) -> None:
        """Waits that long for the other members to leave too."""
        self._free_name()
        self._member.leave(timeout)

    def abandon(self, reason: str) -> None:
        """Leaves at once, even if MPI code uses the world. Calls on it then fail with `reason`."""
        self._free_name()
        self._member.abandon(reason)

    def _free_name(self) -> None:
        with _lock:
            if self._holds_name:
                self._holds_name = False
                del _communicators[self._name]
