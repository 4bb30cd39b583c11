"""The worlds that this process is in, by name."""

import sys
import threading

from troupe import _core, _mpi4py
from troupe._errors import Error

DEFAULT = "default"

_lock = threading.RLock()
_communicators: dict[str, _core.Communicator] = {}


def world(name: str = DEFAULT) -> _core.Communicator:
    """The communicator of all members of the world of that name.

    In a process that is no actor, the default world is that of its launcher.
    """
    found = _communicators.get(name)
    if found is not None:
        return found
    with _lock:
        if name == DEFAULT and name not in _communicators and not _is_actor():
            _mpi4py.lead_to_troupe()
            _communicators[name] = _core.launched_world(f'world "{name}"')
        if name not in _communicators:
            known = ", ".join(map(repr, _communicators)) or "none"
            raise Error(
                f"troupe.world: this process is in no world named {name!r} (it is in {known}); "
                "form one with troupe.ray.form_world first"
            )
        return _communicators[name]


def _is_actor() -> bool:
    ray = sys.modules.get("ray")
    is_worker = (
        ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
    )
    return Membership.has_been_made or bool(is_worker)


class Membership:
    """This process's part in one world that is formed by exchanging cards."""

    has_been_made = False

    def __init__(self, name: str) -> None:
        self._name = name
        self._check_name()
        _mpi4py.check_not_too_early()
        self._member = _core.Member()
        self._communicator: _core.Communicator | None = None
        Membership.has_been_made = True

    def _check_name(self) -> None:
        if self._name in _communicators:
            raise ValueError(
                f"this process is in a world named {self._name!r} already; close that first, or "
                "choose another name"
            )

    @property
    def card(self) -> str:
        return self._member.card

    def join(self, cards: list[str]) -> bool:
        """Returns False if every member has a new card, and they must be exchanged again."""
        with _lock:
            self._check_name()
            self._communicator = self._member.join(cards, f'world "{self._name}"')
            if self._communicator is None:
                return False
            _communicators[self._name] = self._communicator
            _mpi4py.lead_to_troupe()
            return True

    def leave(self, timeout: float) -> None:
        """Waits that long for the other members to leave too."""
        with _lock:
            if (
                self._communicator is not None
                and _communicators.get(self._name) is self._communicator
            ):
                del _communicators[self._name]
        self._member.leave(timeout)
