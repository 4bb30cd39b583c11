"""A consumer's end of a pipe.

A thread for each lane receives items while the program computes. Taking them is reported to their
producer, in batches, and that makes room for more.
"""

import collections
import contextlib
import dataclasses
import threading
import time

from troupe._errors import Error
from troupe.ray._items import Parcel
from troupe.ray._lane import FIRST_WINDOW, Fault, Lane, Word
from troupe.ray._monitor import Monitor

# A window holds this many seconds of work: enough to hide the time that a report takes, and little
# enough that a slow consumer does not sit on items while others are idle.
_WINDOW_SECONDS = 0.02
_WIDEST_WINDOW = 1024
_LONGEST_DELAY = 0.05  # Of a report that is not yet due. The producer may be waiting for it.


@dataclasses.dataclass
class _Inlet:
    lane: Lane
    window: int = FIRST_WINDOW
    taken: int = 0  # Since the last report.
    taken_bytes: int = 0
    reported_at: float = 0
    has_all: bool = False


class Consumer:
    def __init__(self, lanes: list[Lane], index: int, capacity: int) -> None:
        self.monitor = Monitor()
        self._index = index
        self._bytes_to_report = capacity // (4 * lanes[0].consumer_count)
        self._inlets = [_Inlet(lane) for lane in lanes]
        self._unreleased = len(lanes)
        self._arrivals: collections.deque[tuple[_Inlet, Parcel]] = collections.deque()
        self._has_stopped = False
        self._has_timer = False
        self._fault: Fault | None = None
        for inlet in self._inlets:
            threading.Thread(
                target=self._listen, args=[inlet], name="troupe-consumer", daemon=True
            ).start()

    def try_get(self) -> Parcel | None:
        """With the lock held. None if there is no item yet."""
        if self._fault:
            raise self._fault.error("get")
        if self._has_stopped or not (self._arrivals or self._unreleased):
            why = "this consumer has stopped" if self._has_stopped else "every producer has closed"
            raise EOFError(f"get: there are no more items, as {why}")
        if not self._arrivals:
            return None
        inlet, parcel = self._arrivals.popleft()
        inlet.taken += 1
        inlet.taken_bytes += parcel.size
        if 2 * inlet.taken >= inlet.window or inlet.taken_bytes >= self._bytes_to_report:
            self._report(inlet)
        elif not self._has_timer:
            self._has_timer = True
            self.monitor.call_later(_LONGEST_DELAY, self._report_all)
        return parcel

    def begin_stopping(self) -> None:
        with self.monitor.lock:
            self._has_stopped = True
            for inlet in self._inlets:
                if not inlet.has_all:
                    inlet.lane.tell_producer(self._index, Word.STOP)
            self.monitor.announce()

    def has_left(self) -> bool:
        """With the lock held. Whether it has all its items, and no lane needs it any more."""
        if self._fault:
            raise self._fault.error("stop")
        return not self._unreleased

    def take_rest(self) -> list[Parcel]:
        with self.monitor.lock:
            if self._fault:
                raise self._fault.error("stop")
            rest = [parcel for _, parcel in self._arrivals]
            self._arrivals.clear()
            return rest

    def fail(self, fault: Fault) -> None:
        """Passes it on, as the other producers would wait for ever for room."""
        with self.monitor.lock:
            if self._fault or not (self._arrivals or self._unreleased):
                return
            self._fault = fault
            self._arrivals.clear()
            for inlet in self._inlets:
                inlet.lane.tell_producer(self._index, Word.FAILED, fault)
            self.monitor.announce()

    def _report_all(self) -> None:
        self._has_timer = False
        for inlet in self._inlets:
            self._report(inlet)

    def _report(self, inlet: _Inlet) -> None:
        if not inlet.taken or inlet.has_all:
            return
        now = time.monotonic()
        wanted = int(inlet.taken * _WINDOW_SECONDS / max(now - inlet.reported_at, 1e-6))
        inlet.window = max(min(wanted, 2 * inlet.window, _WIDEST_WINDOW), FIRST_WINDOW)
        report = inlet.taken, inlet.taken_bytes, inlet.window
        inlet.lane.tell_producer(self._index, Word.TAKEN, report)
        inlet.taken = inlet.taken_bytes = 0
        inlet.reported_at = now

    def _listen(self, inlet: _Inlet) -> None:
        try:
            self._receive_all(inlet)
        except Exception as error:
            self.fail(inlet.lane.fault_from(error))
        leaves_early = inlet.has_all and self._has_stopped
        if inlet.has_all:
            inlet.lane.tell_producer(self._index, Word.HAVE_ALL, leaves_early)
        if leaves_early:
            inlet.lane.leave(is_early=True)
        elif inlet.has_all:
            with contextlib.suppress(Error):  # The producer may have exited, as it is free to.
                word, content = inlet.lane.hear_producer()
                if word == Word.FAILED:
                    self.fail(content)
        with self.monitor.lock:
            self._unreleased -= 1
            self.monitor.announce()
        if not leaves_early:
            inlet.lane.leave()

    def _receive_all(self, inlet: _Inlet) -> None:
        while True:
            word, content = inlet.lane.hear_producer()
            if word == Word.FAILED:
                return self.fail(content)
            if word == Word.END:
                with self.monitor.lock:
                    inlet.has_all = True
                    return self.monitor.announce()
            for outline, array_count, size in content:
                parcel = Parcel(outline, inlet.lane.receive_arrays(array_count), size)
                with self.monitor.lock:
                    if not self._fault:
                        self._arrivals.append((inlet, parcel))
                        self.monitor.announce()
