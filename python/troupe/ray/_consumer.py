"""A consumer's end of a pipe.

One thread for each producer receives items while the program computes. The consumer reports the
items that it takes to their producer, in batches, and that gives the producer credit for more.
"""

import collections
import contextlib
import dataclasses
import threading
import time

from troupe._errors import Error
from troupe.ray._fan_out import FIRST_WINDOW, FanOut, MessageKind, PipeFailure
from troupe.ray._items import PackedItem
from troupe.ray._monitor import Monitor

# A window holds this many seconds of work: enough to hide the time that a report takes, and little
# enough that a slow consumer does not sit on items while others are idle.
_WINDOW_SECONDS = 0.02
_WIDEST_WINDOW = 1024
_LONGEST_DELAY = 0.05  # The longest that a report is held back. The producer may be waiting for it.


@dataclasses.dataclass
class _ProducerState:
    fan_out: FanOut
    window: int = FIRST_WINDOW
    taken: int = 0  # Since the last report.
    taken_bytes: int = 0
    reported_at: float = 0
    has_all: bool = False


class Consumer:
    def __init__(self, fan_outs: list[FanOut], index: int, capacity: int) -> None:
        self.monitor = Monitor()
        self._index = index
        self._bytes_to_report = capacity // (4 * fan_outs[0].consumer_count)
        self._producers = [_ProducerState(fan_out) for fan_out in fan_outs]
        self._unreleased = len(fan_outs)
        self._arrivals: collections.deque[tuple[_ProducerState, PackedItem]] = collections.deque()
        self._has_stopped = False
        self._has_timer = False
        self._failure: PipeFailure | None = None
        for producer in self._producers:
            threading.Thread(
                target=self._listen, args=[producer], name="troupe-consumer", daemon=True
            ).start()

    def try_get(self) -> PackedItem | None:
        """With the lock held. None if there is no item yet."""
        if self._failure:
            raise self._failure.error("get")
        if self._has_stopped or not (self._arrivals or self._unreleased):
            why = "this consumer has stopped" if self._has_stopped else "every producer has closed"
            raise EOFError(f"get: there are no more items, as {why}")
        if not self._arrivals:
            return None
        producer, packed = self._arrivals.popleft()
        producer.taken += 1
        producer.taken_bytes += packed.size
        if 2 * producer.taken >= producer.window or producer.taken_bytes >= self._bytes_to_report:
            self._report(producer)
        elif not self._has_timer:
            self._has_timer = True
            self.monitor.call_later(_LONGEST_DELAY, self._report_all)
        return packed

    def begin_stopping(self) -> None:
        with self.monitor.lock:
            self._has_stopped = True
            for producer in self._producers:
                if not producer.has_all:
                    producer.fan_out.send_to_producer(self._index, MessageKind.STOP)
            self.monitor.notify_all()

    def has_left(self) -> bool:
        """Whether it has all its items, and every producer has released it. Needs the lock."""
        if self._failure:
            raise self._failure.error("stop")
        return not self._unreleased

    def take_rest(self) -> list[PackedItem]:
        with self.monitor.lock:
            if self._failure:
                raise self._failure.error("stop")
            rest = [packed for _, packed in self._arrivals]
            self._arrivals.clear()
            return rest

    def fail(self, failure: PipeFailure) -> None:
        """Fails the pipe and tells the producers, which would otherwise wait for ever for room."""
        with self.monitor.lock:
            if self._failure or not (self._arrivals or self._unreleased):
                return
            self._failure = failure
            self._arrivals.clear()
            for producer in self._producers:
                producer.fan_out.send_to_producer(self._index, MessageKind.FAILED, failure)
            self.monitor.notify_all()

    def _report_all(self) -> None:
        self._has_timer = False
        for producer in self._producers:
            self._report(producer)

    def _report(self, producer: _ProducerState) -> None:
        if not producer.taken or producer.has_all:
            return
        now = time.monotonic()
        wanted = int(producer.taken * _WINDOW_SECONDS / max(now - producer.reported_at, 1e-6))
        producer.window = max(min(wanted, 2 * producer.window, _WIDEST_WINDOW), FIRST_WINDOW)
        report = producer.taken, producer.taken_bytes, producer.window
        producer.fan_out.send_to_producer(self._index, MessageKind.TAKEN, report)
        producer.taken = producer.taken_bytes = 0
        producer.reported_at = now

    def _listen(self, producer: _ProducerState) -> None:
        try:
            self._receive_all(producer)
        except Exception as error:
            self.fail(producer.fan_out.failure_from(error))
        leaves_early = producer.has_all and self._has_stopped
        if producer.has_all:
            producer.fan_out.send_to_producer(self._index, MessageKind.HAVE_ALL, leaves_early)
        if producer.has_all and not leaves_early:
            with contextlib.suppress(Error):  # The producer may have exited, as it is free to.
                kind, content = producer.fan_out.receive_from_producer()
                if kind == MessageKind.FAILED:
                    self.fail(content)
        producer.fan_out.world.finish_end(leaves_early)
        with self.monitor.lock:
            self._unreleased -= 1
            self.monitor.notify_all()
        producer.fan_out.world.leave_if_finished()

    def _receive_all(self, producer: _ProducerState) -> None:
        while True:
            kind, content = producer.fan_out.receive_from_producer()
            if kind == MessageKind.FAILED:
                return self.fail(content)
            if kind == MessageKind.END:
                with self.monitor.lock:
                    producer.has_all = True
                    return self.monitor.notify_all()
            for pickled, array_count, size in content:
                packed = PackedItem(pickled, producer.fan_out.receive_arrays(array_count), size)
                with self.monitor.lock:
                    if not self._failure:
                        self._arrivals.append((producer, packed))
                        self.monitor.notify_all()
