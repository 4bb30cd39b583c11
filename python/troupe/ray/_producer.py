"""A producer's end of a pipe.

Keyed and broadcast items leave at once. Any other waits in the backlog until some consumer has room
in its window, which is how many items it asks to hold. So the choice of consumer is made late, when
it is known who is quick. A thread listens to what the consumers report.
"""

import collections
import contextlib
import dataclasses
import threading
from typing import Any

from troupe._errors import Error
from troupe.ray._fan_out import FIRST_WINDOW, FanOut, MessageKind, PipeFailure
from troupe.ray._items import PackedItem
from troupe.ray._monitor import Monitor

# When nothing has been taken for so long, `close` hands out the backlog regardless of windows. The
# consumers may be waiting for it to return.
_LONGEST_STALL = 0.5
# Once they have begun to take items, they are more likely to be working on them.
_LONGEST_STEP = 30.0


@dataclasses.dataclass
class _ConsumerState:
    """Flow control for one consumer. An item is held from when it is sent until it is taken."""

    consumer: int
    window: int = FIRST_WINDOW
    held: int = 0
    held_bytes: int = 0
    taken: int = 0
    has_all: bool = False
    has_left: bool = False

    def charge(self, packed: PackedItem) -> None:
        self.held += 1
        self.held_bytes += packed.size


def _fullness(state: _ConsumerState) -> tuple[float, int]:
    return state.held / state.window, state.taken


def _time_to_drain(state: _ConsumerState) -> tuple[float, int]:
    return (state.held + 1) / (state.taken + 1), state.taken


class Producer:
    def __init__(self, fan_out: FanOut, capacity: int, is_broadcast: bool) -> None:
        self.monitor = Monitor()
        self._fan_out = fan_out
        self._capacity = capacity
        self._is_broadcast = is_broadcast
        self._consumers = [_ConsumerState(consumer) for consumer in range(fan_out.consumer_count)]
        self._open = self._consumers.copy()  # Those that have not been sent END.
        self._backlog: collections.deque[PackedItem] = collections.deque()
        self._backlog_bytes = 0
        self._stranded = 0  # Items that were in the backlog when the last consumer stopped.
        self._is_closing = False
        self._has_delivered = False
        self._failure: PipeFailure | None = None
        threading.Thread(target=self._listen, name="troupe-producer", daemon=True).start()

    @property
    def is_unwanted(self) -> bool:
        return not self._open

    def try_put(self, packed: PackedItem, consumer: int | None) -> bool:
        """With the lock held. False if there is no room."""
        self._check_put(consumer)
        held = [state.held_bytes for state in self._open]
        used = self._backlog_bytes + (max(held) if self._is_broadcast else sum(held))
        if used and used + packed.size > self._capacity:
            return False
        try:
            if self._is_broadcast or consumer is not None:
                for state in self._open if consumer is None else [self._consumers[consumer]]:
                    state.charge(packed)
                    self._send(state.consumer, [packed])
            else:
                self._backlog.append(packed)
                self._backlog_bytes += packed.size
                if len(self._backlog) == 1:  # Otherwise every window is known to be full.
                    self._dispatch()
        except BaseException as error:  # Part of an item may have left.
            failure = self._fan_out.failure_from(error)
            self.fail(failure)
            if isinstance(error, Error):
                raise (self._failure or failure).error("put") from None
            raise
        return True

    def _check_put(self, consumer: int | None) -> None:
        if self._failure:
            raise self._failure.error("put")
        if self._is_closing:
            raise ValueError("put: this producer has closed the pipe; make another for more items")
        if not self._open:
            raise BrokenPipeError("put: every consumer has stopped; close the pipe")
        if consumer is not None and self._consumers[consumer] not in self._open:
            raise BrokenPipeError(f"put: the key leads to consumer {consumer}, which has stopped")

    def begin_closing(self) -> None:
        with self.monitor.lock:
            if not self._is_closing:
                self._is_closing = True
                self.monitor.notify_all()
                self._watch_backlog(None)

    def has_closed(self) -> bool:
        """With the lock held."""
        if self._failure:
            raise self._failure.error("close")
        if self._has_delivered and self._stranded:
            stranded, self._stranded = self._stranded, 0
            raise BrokenPipeError(
                f"close: every consumer has stopped, and the last {stranded} items reached none"
            )
        return self._has_delivered

    def fail(self, failure: PipeFailure) -> None:
        with self.monitor.lock:
            if self._failure or self._has_delivered:
                return
            self._failure = failure
            self._backlog.clear()
            self._send_to_all(MessageKind.FAILED, failure)
            self._fan_out.send_to_producer(0, MessageKind.FAILED, failure)  # Wakes our own thread.
            self.monitor.notify_all()

    def _send_to_all(self, kind: MessageKind, content: object = None) -> None:
        with contextlib.suppress(Error):  # Then the fan-out has failed, and they know.
            for state in self._consumers:
                if not state.has_left:
                    self._fan_out.send_to_consumer(state.consumer, kind, content)

    def _send(self, consumer: int, batch: list[PackedItem]) -> None:
        headers = [(packed.pickled, len(packed.arrays), packed.size) for packed in batch]
        arrays = [array for packed in batch for array in packed.arrays]
        self._fan_out.send_to_consumer(consumer, MessageKind.ITEMS, headers, arrays)

    def _dispatch(self, is_stalled: bool = False) -> None:
        batches: dict[int, list[PackedItem]] = {}
        while self._backlog and self._open:
            state = min(self._open, key=_time_to_drain if is_stalled else _fullness)
            if state.held >= state.window and not is_stalled:
                break
            packed = self._backlog.popleft()
            self._backlog_bytes -= packed.size
            state.charge(packed)
            batches.setdefault(state.consumer, []).append(packed)
        for consumer, batch in batches.items():
            self._send(consumer, batch)
        if self._is_closing and not self._backlog:
            while self._open:
                self._fan_out.send_to_consumer(self._open.pop().consumer, MessageKind.END)

    def _watch_backlog(self, last_length: int | None) -> None:
        if self._failure:
            return
        try:
            self._dispatch(is_stalled=len(self._backlog) == last_length)
        except Exception as error:
            self.fail(self._fan_out.failure_from(error))
        if length := len(self._backlog):
            are_at_work = any(each.taken for each in self._consumers) and not self._fan_out.is_loop
            delay = _LONGEST_STEP if are_at_work else _LONGEST_STALL
            self.monitor.call_later(delay, lambda: self._watch_backlog(length))

    def _listen(self) -> None:
        try:
            while not (self._failure or self._has_delivered):
                consumer, kind, content = self._fan_out.receive_from_consumer()
                with self.monitor.lock:
                    if kind == MessageKind.FAILED:
                        self.fail(content)
                    elif not self._failure:
                        self._handle(self._consumers[consumer], kind, content)
                    self.monitor.notify_all()
        except Exception as error:
            self.fail(self._fan_out.failure_from(error))
        if not self._has_delivered:
            self._fan_out.world.finish_end()
        self._fan_out.world.leave_if_finished()

    def _handle(self, state: _ConsumerState, kind: int, content: Any) -> None:
        if kind == MessageKind.TAKEN:
            count, size, state.window = content
            state.taken += count
            state.held -= count
            state.held_bytes -= size
            self._dispatch()
        elif kind == MessageKind.STOP and state in self._open:
            self._open.remove(state)
            self._fan_out.send_to_consumer(state.consumer, MessageKind.END)
            if not self._open:
                self._stranded = len(self._backlog)
                self._backlog.clear()
        elif kind == MessageKind.HAVE_ALL:
            state.has_all, state.has_left = True, content
            if all(each.has_all for each in self._consumers):
                self._has_delivered = True
                self._send_to_all(MessageKind.RELEASE)
                self._fan_out.world.finish_end()
