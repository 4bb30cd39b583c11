"""What a producer's and a consumer's ends of a pipe have in common."""

import abc
from collections.abc import Callable

from troupe._errors import PeerLostError
from troupe.ray._pipe.fan_out import FanOut, PipeFailure
from troupe.ray._pipe.layout import Roster, Terms
from troupe.ray._pipe.monitor import Monitor


class End(abc.ABC):
    """Its private methods are called with the monitor's lock held, unless they run a thread."""

    def __init__(self, terms: Terms, roster: Roster, on_finish: Callable[[], None]) -> None:
        self.monitor = Monitor()
        self._terms = terms
        self._roster = roster
        self._on_finish: Callable[[], None] | None = on_finish
        self._hold_count = 0
        self._failure: PipeFailure | None = None

    def hold(self) -> bool:
        """Keeps its stream from ending while members are added. False if that is too late."""
        with self.monitor.lock:
            if self._failure or not self._can_grow():
                return False
            self._hold_count += 1
            return True

    def release(self) -> None:
        with self.monitor.lock:
            self._hold_count -= 1
            self._advance()

    def attach(self, fan_outs: list[FanOut], roster: Roster) -> None:
        """Starts on further fan-outs. The end must be new, or held."""
        with self.monitor.lock:
            self._roster = roster
            for fan_out in fan_outs:
                self._start(fan_out)
            self._advance()

    @abc.abstractmethod
    def fail(self, failure: PipeFailure) -> None:
        """Fails the pipe, and tells the other side."""

    @abc.abstractmethod
    def _can_grow(self) -> bool: ...

    @abc.abstractmethod
    def _start(self, fan_out: FanOut) -> None: ...

    @abc.abstractmethod
    def _advance(self) -> None:
        """Does whatever the latest change has made due, and wakes those that wait."""

    def _finish(self) -> None:
        if on_finish := self._on_finish:
            self._on_finish = None
            on_finish()

    def _failure_from(self, fan_out: FanOut, error: BaseException) -> PipeFailure:
        return fan_out.failure_from(error, self._roster.producer_count)

    def _can_survive(self, fan_out: FanOut, error: BaseException) -> bool:
        """Whether the error is the loss of the other end of a fan-out, which the pipe outlives."""
        return (
            self._terms.survives_loss
            and isinstance(error, PeerLostError)
            and error.rank != fan_out.world.own_rank
        )
