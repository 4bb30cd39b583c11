"""The worlds of two in which an actor's direct transfers run, one for each actor that it meets.

A transfer that fails or is aborted closes its world. The other side may learn of that only in a
later transfer, so one that fails in an old world is tried once more, in a new one.
"""

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from troupe._core import Communicator
from troupe._errors import Error, TimeoutError
from troupe._worlds import Membership
from troupe.ray._rendezvous import meet
from troupe.ray._restarts import is_restarting

_Result = TypeVar("_Result")

UNUSED_TAG = 0
_MOST_ABORTS = 100_000  # One that comes after its transfer has ended is never claimed.
_CHECK_INTERVAL = 0.5


class _RestartingError(Error):
    """The other actor has yet to come back."""


class Links:
    """Ray runs an actor's transfers one at a time, and aborts them from another thread."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._lock = threading.Lock()
        self._idle: dict[str, Membership] = {}  # By the other actor.
        self._busy: dict[str, Membership] = {}  # By the transfer.
        self._aborted: collections.OrderedDict[str, None] = collections.OrderedDict()
        self._postponed: dict[str, threading.Thread] = {}  # The last, by the other actor.

    def run(
        self, transfer: str, own: str, other: str, work: Callable[[Communicator], _Result]
    ) -> _Result:
        """Raises if the other actor is restarting, as it has then lost what it was to send."""
        if earlier := self._postponed.pop(other, None):
            earlier.join()
        return self._run(transfer, own, other, work, awaits_restart=False)

    def run_or_postpone(
        self, transfer: str, own: str, other: str, work: Callable[[Communicator], object]
    ) -> None:
        """Work for an actor that is restarting waits in a thread, and so holds up no other's."""
        earlier = self._postponed.pop(other, None)
        if not (earlier and earlier.is_alive()):
            with contextlib.suppress(_RestartingError):
                self._run(transfer, own, other, work, awaits_restart=False)
                return

        def run_in_turn() -> None:
            if earlier:
                earlier.join()
            with contextlib.suppress(Error):  # The receiver fails too, and its method raises.
                self._run(transfer, own, other, work, awaits_restart=True)

        self._postponed[other] = threading.Thread(target=run_in_turn, daemon=True)
        self._postponed[other].start()

    def _run(
        self,
        transfer: str,
        own: str,
        other: str,
        work: Callable[[Communicator], _Result],
        awaits_restart: bool,
    ) -> _Result:
        self._check(transfer)
        with self._lock:
            old = self._idle.pop(other, None)
        if old:
            try:
                return self._use(old, transfer, other, work)
            except TimeoutError:
                raise
            except Error:
                self._check(transfer)
        return self._use(self._form(transfer, own, other, awaits_restart), transfer, other, work)

    def abort(self, transfer: str) -> None:
        with self._lock:
            self._aborted[transfer] = None
            if len(self._aborted) > _MOST_ABORTS:
                self._aborted.popitem(last=False)
            membership = self._busy.pop(transfer, None)
        if membership:
            membership.leave(0)

    def _check(self, transfer: str) -> None:
        if transfer in self._aborted:
            raise Error(
                'tensor_transport="troupe": Ray has aborted the transfer, because the other actor '
                "has died or failed, or time has run out; return the arrays anew, and try again"
            )

    def _form(self, transfer: str, own: str, other: str, awaits_restart: bool) -> Membership:
        deadline = time.monotonic() + self._timeout
        next_check = time.monotonic() + _CHECK_INTERVAL

        def watch(_awaited: Sequence[int]) -> None:
            nonlocal next_check
            self._check(transfer)
            if not awaits_restart and time.monotonic() > next_check:
                next_check = time.monotonic() + _CHECK_INTERVAL
                if is_restarting(other):
                    raise _RestartingError(
                        f'tensor_transport="troupe": actor {other} is restarting, and has lost '
                        "its arrays; return them anew, and try again"
                    )
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f'tensor_transport="troupe": actor {other} has not begun the transfer within '
                    f"{self._timeout:g} s. It cannot while it runs a compiled graph"
                )

        self._drop_the_failed()
        return meet(f"transfer/{transfer}", f"link to actor {other}", int(own > other), 2, watch)

    def _drop_the_failed(self) -> None:
        for other, membership in list(self._idle.items()):
            pair = membership.communicator
            assert pair is not None
            try:
                has_failed = pair.irecv(1 - pair.rank, UNUSED_TAG).done()
            except Error:
                has_failed = True
            with self._lock:  # A postponed transfer may have taken it.
                if not has_failed or self._idle.get(other) is not membership:
                    continue
                del self._idle[other]
            membership.leave(0)

    def _use(
        self,
        membership: Membership,
        transfer: str,
        other: str,
        work: Callable[[Communicator], _Result],
    ) -> _Result:
        assert membership.communicator is not None
        has_succeeded = False
        with self._lock:
            self._busy[transfer] = membership
        try:
            self._check(transfer)
            result = work(membership.communicator)
            has_succeeded = True
            return result
        finally:
            with self._lock:
                is_open = self._busy.pop(transfer, None) is not None
            if is_open and has_succeeded:
                self._idle[other] = membership
            elif is_open:
                membership.leave(0)
