"""Keeping the members of a group of ray.util.collective in step when one of them raises.

A communicator does that by itself. But a group has none until its first collective, and both Ray
and the backend check arguments before a call gets that far.
"""

import contextlib
import contextvars
import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

import ray.util.collective
from ray.util.collective import collective

from troupe import _core
from troupe._errors import Error, has_been_through_troupe
from troupe.ray import _methods
from troupe.ray._group_members import GroupMembers

_COLLECTIVES = ("allreduce", "reduce", "broadcast", "allgather", "reducescatter", "barrier")
_NO_METHOD_CALL = 2**64 - 1

_open: "weakref.WeakSet[Everyone]" = weakref.WeakSet()
_is_in_collective = contextvars.ContextVar("is_in_collective", default=False)
# Ray makes a declared group only inside its first call, so a member cannot tell how old that is.
# It is taken to date from the registration, or from the latest end of a group or a world.
_latest_start: _core.Mark | None = None


class Everyone:
    """A group's communicator of all members, which is formed at the first collective."""

    def __init__(self, members: GroupMembers) -> None:
        self._members = members
        is_declared = _is_in_collective.get() and not _open
        self._start = (_latest_start if is_declared else None) or _core.Mark()
        self._lock = threading.Lock()
        self._communicator: _core.Communicator | None = None
        self._refusals: list[BaseException] = []
        self._joiner: threading.Thread | None = None
        self.use_count = 0
        _open.add(self)

    def communicator(self) -> _core.Communicator:
        """The communicator, for one collective that the caller must start at once."""
        self.use_count += 1
        return self._communicator or self._join()

    def refuse(self, error: BaseException) -> None:
        """Tells the others that this member's collective failed its checks. It does not block."""
        with self._lock:
            if self._communicator is not None:
                return self._communicator._refuse(error)
            self._refusals.append(error)
        self.join_in_background()

    def join_in_background(self) -> None:
        """Joins in a thread, so as to tell members that are waiting in their first collective."""

        def join() -> None:
            with contextlib.suppress(Error):  # The next call finds that out for itself.
                self._join()

        if self._communicator is None and not (self._joiner and self._joiner.is_alive()):
            self._joiner = threading.Thread(target=join, name="troupe-joiner", daemon=True)
            self._joiner.start()

    def close(self) -> None:
        _open.discard(self)
        _start_afresh()

    def _join(self) -> _core.Communicator:
        communicator = self._members.communicator()
        with self._lock:
            if self._communicator is None:
                earlier = contextvars.Context()  # The refusals do not belong to the running method.
                earlier.run(_core.method_call.set, _NO_METHOD_CALL)
                for error in self._refusals:
                    earlier.run(communicator._refuse, error)
                self._refusals.clear()
                communicator._count_calls_from(self._start)
                self._communicator = communicator
        return communicator


def _start_afresh() -> None:
    global _latest_start
    _latest_start = _core.Mark()


def _after_exception(error: BaseException) -> None:
    if isinstance(error, Error):
        _start_afresh()
    for everyone in list(_open):
        everyone.join_in_background()


def _reporting_refusals(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        token = _is_in_collective.set(True)
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if not has_been_through_troupe(error):
                names = inspect.signature(function).parameters
                name = (dict(zip(names, args, strict=False)) | kwargs).get("group_name", "default")
                with contextlib.suppress(RuntimeError, TypeError):  # There is no such group.
                    everyone = getattr(collective.get_group_handle(name), "everyone", None)
                    if isinstance(everyone, Everyone):
                        everyone.refuse(error)
            raise
        finally:
            _is_in_collective.reset(token)

    return call


@functools.cache
def install() -> None:
    """Installs the hooks in this actor."""
    _methods.watch()
    _methods.after_exception.append(_after_exception)
    _start_afresh()
    for name in (*_COLLECTIVES, *(f"{name}_multigpu" for name in _COLLECTIVES)):
        if function := getattr(collective, name, None):
            wrapper = _reporting_refusals(function)
            for module in (collective, ray.util.collective):
                setattr(module, name, wrapper)
