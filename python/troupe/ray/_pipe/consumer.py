"""A consumer's end of a pipe.

One thread for each producer receives items while the program computes. The consumer reports the
items that it takes to their producer, in batches, and that gives the producer credit for more.
"""

import collections
import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable
from typing import Any

from troupe._errors import Error
from troupe.ray._pipe.end import End
from troupe.ray._pipe.fan_out import FIRST_WINDOW, FanOut, MessageKind, PipeFailure
from troupe.ray._pipe.items import PackedItem
from troupe.ray._pipe.layout import Roster, Terms

# A window holds this many seconds of work: enough to hide the time that a report takes, and little
# enough that a slow consumer does not sit on items while others are idle.
_WINDOW_SECONDS = 0.02
_WIDEST_WINDOW = 1024
_LONGEST_DELAY = 0.05  # The longest that a report is held back. The producer may be waiting for it.


@dataclasses.dataclass(eq=False)
class ProducerState:
    fan_out: FanOut
    window: int = FIRST_WINDOW
    received_count: int = 0
    taken: int = 0  # Since the last report.
    taken_bytes: int = 0
    reported_at: float = 0
    has_closed: bool = False  # It may exit, and then needs no replacement.
    is_replaced: bool = False  # Before its loss has been noticed here.
    has_ended: bool = False  # It has sent END, or is lost.


Arrival = tuple[ProducerState, int, PackedItem]  # With its number among that producer's.


class Consumer(End):
    def __init__(
        self, terms: Terms, roster: Roster, on_finish: Callable[[], None], index: int
    ) -> None:
        super().__init__(terms, roster, on_finish)
        self._index = index
        self._bytes_to_report = terms.capacity // (4 * roster.consumer_count)
        self._producers: list[ProducerState] = []  # Those that have not released it.
        self._arrivals: collections.deque[Arrival] = collections.deque()
        self._has_stopped = False
        self._has_timer = False
        self._has_any_closed = False
        self._last_loss: PipeFailure | None = None
        # For each lost producer that may yet be replaced, the timer that limits the wait.
        self._vacancies: list[threading.Timer] = []

    def get(self, timeout: float | None) -> PackedItem | None:
        """None if no item has come in time."""
        return self.monitor.wait(self._try_get, timeout)

    async def get_async(self, timeout: float | None) -> PackedItem | None:
        return await self.monitor.wait_async(self._try_get, timeout)

    def _try_get(self) -> PackedItem | None:
        if self._failure:
            raise self._failure.error("get")
        if self._has_stopped:
            raise EOFError("get: there are no more items, as this consumer has stopped")
        if not self._arrivals:
            if self._is_connected():
                return None
            if self._last_loss and not self._has_any_closed:
                seconds = self._terms.replacement_timeout
                raise self._last_loss.without_replacement("producer", seconds).error("get")
            raise EOFError("get: there are no more items, as every producer has closed")
        producer, _, packed = self._arrivals.popleft()
        producer.taken += 1
        producer.taken_bytes += packed.size
        if 2 * producer.taken >= producer.window or producer.taken_bytes >= self._bytes_to_report:
            self._report(producer)
        elif not self._has_timer:
            self._has_timer = True
            self.monitor.call_later(_LONGEST_DELAY, self._report_all)
        return packed

    def _is_connected(self) -> bool:
        return bool(self._producers or self._vacancies or self._hold_count)

    def begin_stopping(self) -> None:
        with self.monitor.lock:
            self._has_stopped = True
            self._fill_vacancies(len(self._vacancies))
            for producer in self._producers:
                self._tell(producer, MessageKind.STOP)
            self._advance()

    def has_left(self) -> bool:
        """Whether it has all its items, and every producer has released it. Needs the lock."""
        if self._failure:
            raise self._failure.error("stop")
        return not self._is_connected()

    def take_rest(self) -> list[PackedItem]:
        with self.monitor.lock:
            if self._failure:
                raise self._failure.error("stop")
            rest = [packed for _, _, packed in self._arrivals]
            self._arrivals.clear()
            return rest

    def fail(self, failure: PipeFailure) -> None:
        """Fails the pipe and tells the producers, which would otherwise wait for ever for room."""
        with self.monitor.lock:
            if self._failure or not (self._arrivals or self._is_connected()):
                return
            self._failure = failure
            self._arrivals.clear()
            self._fill_vacancies(len(self._vacancies))
            for producer in self._producers:
                producer.fan_out.send_to_producer(self._index, MessageKind.FAILED, failure)
            self._advance()

    def _can_grow(self) -> bool:
        expects_items = not all(producer.has_ended for producer in self._producers)
        return not self._has_stopped and bool(expects_items or self._vacancies or self._hold_count)

    def _start(self, fan_out: FanOut) -> None:
        if self._vacancies:
            self._fill_vacancies(1)
        elif self._hold_count:
            self._replace_absent_producer()
        self._producers.append(producer := ProducerState(fan_out))
        if self._failure:
            self._tell(producer, MessageKind.FAILED, self._failure)
        elif self._has_stopped:
            self._tell(producer, MessageKind.STOP)
        threading.Thread(
            target=self._listen, args=[producer], name="troupe-consumer", daemon=True
        ).start()

    def _advance(self) -> None:
        if self._failure or not self._is_connected():
            self._finish()
        self.monitor.notify_all()

    def _tell(self, producer: ProducerState, kind: MessageKind, content: Any = None) -> None:
        if not producer.has_ended:
            producer.fan_out.send_to_producer(self._index, kind, content)

    def _report_all(self) -> None:
        self._has_timer = False
        for producer in self._producers:
            self._report(producer)

    def _report(self, producer: ProducerState) -> None:
        if not producer.taken or producer.has_ended:
            return
        now = time.monotonic()
        wanted = int(producer.taken * _WINDOW_SECONDS / max(now - producer.reported_at, 1e-6))
        producer.window = max(min(wanted, 2 * producer.window, _WIDEST_WINDOW), FIRST_WINDOW)
        report = producer.taken, producer.taken_bytes, producer.window
        producer.fan_out.send_to_producer(self._index, MessageKind.TAKEN, report)
        producer.taken = producer.taken_bytes = 0
        producer.reported_at = now

    def _listen(self, producer: ProducerState) -> None:
        fan_out, has_all = producer.fan_out, False
        try:
            has_all = self._receive_all(producer)
        except Exception as error:
            with self.monitor.lock:
                if self._can_survive(fan_out, error):
                    self._lose(producer, self._failure_from(fan_out, error))
                else:
                    self.fail(self._failure_from(fan_out, error))
        leaves_early = has_all and self._has_stopped and not fan_out.world.layout.is_pairwise
        if has_all:
            fan_out.send_to_producer(self._index, MessageKind.HAVE_ALL, leaves_early)
        if has_all and not leaves_early:
            with contextlib.suppress(Error):  # The producer may have exited, as it is free to.
                kind, content = fan_out.receive_from_producer()
                if kind == MessageKind.FAILED:
                    self.fail(content)
        fan_out.world.finish_end(leaves_early)
        with self.monitor.lock:
            self._has_any_closed |= has_all or producer.has_closed
            self._producers.remove(producer)
            self._advance()
        fan_out.world.leave_if_finished()

    def _receive_all(self, producer: ProducerState) -> bool:
        """False if the pipe has failed before the producer's last item."""
        while True:
            kind, content = producer.fan_out.receive_from_producer()
            if kind == MessageKind.FAILED:
                self.fail(content)
                return False
            if kind == MessageKind.END:
                with self.monitor.lock:
                    producer.has_ended = True
                    self.monitor.notify_all()
                return True
            self._handle(producer, kind, content)

    def _handle(self, producer: ProducerState, kind: int, content: Any) -> None:
        """In the producer's thread, without the lock."""
        for pickled, array_count, size in content:
            packed = PackedItem(pickled, producer.fan_out.receive_arrays(array_count), size)
            with self.monitor.lock:
                if not self._failure:
                    self._arrivals.append((producer, producer.received_count, packed))
                    producer.received_count += 1
                    self.monitor.notify_all()

    def _lose(self, producer: ProducerState, loss: PipeFailure) -> None:
        producer.has_ended = True
        if producer.has_closed or producer.is_replaced or self._has_stopped or self._failure:
            return

        def give_up() -> None:
            if timer in self._vacancies:
                self._vacancies.remove(timer)
                self._advance()

        self._last_loss = loss
        timer = self.monitor.call_later(self._terms.replacement_timeout, give_up)
        self._vacancies.append(timer)

    def _replace_absent_producer(self) -> None:
        """Ray may tell the driver of a lost node long before the failure detector gives it up."""
        for producer in self._producers:
            is_absent = producer.fan_out.producer not in self._roster.present_producers
            if is_absent and not (
                producer.is_replaced or producer.has_closed or producer.has_ended
            ):
                producer.is_replaced = True
                return

    def _fill_vacancies(self, count: int) -> None:
        for timer in self._vacancies[:count]:
            timer.cancel()
        del self._vacancies[:count]
