"""A producer's end of a pipe.

Keyed and broadcast items leave at once. Any other waits in the backlog until some consumer has room
in its window, which is how many items it asks to hold. So the choice of consumer is made late, when
it is known who is quick. A thread for each fan-out listens to what the consumers report.
"""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterable
from typing import Any

from troupe._errors import Error, describe
from troupe.ray._pipe.end import End
from troupe.ray._pipe.fan_out import FIRST_WINDOW, FanOut, MessageKind, PipeFailure
from troupe.ray._pipe.items import PackedItem
from troupe.ray._pipe.layout import Roster, Terms

# When nothing has been taken for so long, `close` hands out the backlog regardless of windows. The
# consumers may be waiting for it to return.
_LONGEST_STALL = 0.5
# Once they have begun to take items, they are more likely to be working on them.
_LONGEST_STEP = 30.0


@dataclasses.dataclass(eq=False)
class ConsumerState:
    """Flow control for one consumer. An item is held from when it is sent until it is taken."""

    fan_out: FanOut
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


def _fullness(state: ConsumerState) -> tuple[float, int]:
    return state.held / state.window, state.taken


def _time_to_drain(state: ConsumerState) -> tuple[float, int]:
    return (state.held + 1) / (state.taken + 1), state.taken


class Producer(End):
    keeps_items = False  # Even after `close` has returned, when the program may change its arrays.

    def __init__(self, terms: Terms, roster: Roster, on_finish: Callable[[], None]) -> None:
        super().__init__(terms, roster, on_finish)
        self._fan_outs: dict[FanOut, dict[int, ConsumerState]] = {}  # Those that are unfinished.
        self._open: dict[int, ConsumerState] = {}  # Those that are not lost, nor were sent END.
        self._key_owners = list(roster.key_owners)
        self._backlog: collections.deque[PackedItem] = collections.deque()
        self._backlog_bytes = 0
        self._stranded = 0  # Items that were in the backlog when the last consumer stopped.
        self._has_been_read = False
        self._is_closing = False
        self._is_ending = False  # It will send no more items, whoever is added.
        self._has_delivered = False
        # The loss of the last consumer, and the timer that limits the wait for another.
        self._last_loss: PipeFailure | None = None
        self._replacement_timer: threading.Timer | None = None

    @property
    def is_unwanted(self) -> bool:
        return self._is_ending

    def try_put(self, packed: PackedItem) -> bool:
        """With the lock held. False if there is no room, or it awaits a consumer."""
        self._check_put()
        if not self._open:
            return False
        owner = None if packed.key is None else self._owner_of(packed.key)
        held = [state.held_bytes for state in self._open.values()]
        is_broadcast = self._terms.is_broadcast
        used = self._backlog_bytes + (max(held) if is_broadcast else sum(held))
        if used and used + packed.size > self._terms.capacity:
            return False
        try:
            if is_broadcast or owner:
                for state in [owner] if owner else self._open.values():
                    state.charge(packed)
                    self._send(state, [packed])
            else:
                self._backlog.append(packed)
                self._backlog_bytes += packed.size
                if len(self._backlog) == 1:  # Otherwise every window is known to be full.
                    self._dispatch()
        except BaseException as error:  # Part of an item may have left.
            self.fail(PipeFailure(False, f"the pipe has failed: {describe(error)}"))
            if isinstance(error, Error) and self._failure:
                raise self._failure.error("put") from None
            raise
        return True

    def _check_put(self) -> None:
        if self._failure:
            raise self._failure.error("put")
        if self._is_closing:
            raise ValueError("put: this producer has closed the pipe; make another for more items")
        if self._is_ending:
            raise BrokenPipeError("put: every consumer has stopped; close the pipe")

    def _owner_of(self, key: int) -> ConsumerState:
        """Some consumer must be open."""
        slot = key % len(self._key_owners)
        if self._key_owners[slot] not in self._open:
            # Not sooner, or new items could overtake those that the old owner has left.
            self._key_owners[slot] = self._roster.key_owners[slot]
        owner = self._key_owners[slot]
        if owner in self._open:
            return self._open[owner]
        if not self._terms.survives_loss:
            raise BrokenPipeError(f"put: the key leads to consumer {owner}, which has stopped")
        # Rendezvous hashing: all producers choose alike, and a further loss moves only its own
        # keys. Unlike a string's, the hash of integers is the same in every process.
        return self._open[max(self._open, key=lambda consumer: hash((key, consumer)))]

    def begin_closing(self) -> None:
        with self.monitor.lock:
            if not self._is_closing:
                self._is_closing = True
                self._advance()
                self._watch_for_stall(None)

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
            self._drop_items()
            self._stop_awaiting_replacement()
            for fan_out in self._fan_outs:
                self._announce_failure(fan_out)
            self._advance()

    def _drop_items(self) -> None:
        self._backlog.clear()
        self._backlog_bytes = 0

    def _announce_failure(self, fan_out: FanOut) -> None:
        self._send_to_all(fan_out, MessageKind.FAILED, self._failure)
        fan_out.send_to_producer(0, MessageKind.FAILED, self._failure)  # Wakes our own thread.

    def _can_grow(self) -> bool:
        return not self._is_ending

    def _start(self, fan_out: FanOut) -> None:
        states = {consumer: ConsumerState(fan_out, consumer) for consumer in fan_out.consumers}
        self._fan_outs[fan_out] = states
        self._open |= states
        self._stop_awaiting_replacement()
        if self._failure:
            self._announce_failure(fan_out)
        threading.Thread(
            target=self._listen, args=[fan_out], name="troupe-producer", daemon=True
        ).start()

    def _send_to_all(self, fan_out: FanOut, kind: MessageKind, content: object = None) -> None:
        with contextlib.suppress(Error):  # Then the fan-out has failed, and they know.
            for state in self._fan_outs[fan_out].values():
                if not state.has_left:
                    fan_out.send_to_consumer(state.consumer, kind, content)

    def _tell(
        self,
        state: ConsumerState,
        kind: MessageKind,
        content: Any = None,
        arrays: Iterable[Any] = (),
    ) -> None:
        try:
            state.fan_out.send_to_consumer(state.consumer, kind, content, arrays)
        except Exception as error:
            if not self._can_survive(state.fan_out, error):  # Otherwise its thread will act on it.
                self.fail(self._failure_from(state.fan_out, error))
                raise

    def _send(self, state: ConsumerState, batch: list[PackedItem]) -> None:
        headers = [(packed.pickled, len(packed.arrays), packed.size) for packed in batch]
        arrays = [array for packed in batch for array in packed.arrays]
        self._tell(state, MessageKind.ITEMS, headers, arrays)

    def _dispatch(self, ignores_windows: bool = False) -> None:
        batches: dict[ConsumerState, list[PackedItem]] = {}
        while self._backlog and self._open:
            state = min(self._open.values(), key=_time_to_drain if ignores_windows else _fullness)
            if state.held >= state.window and not ignores_windows:
                break
            packed = self._backlog.popleft()
            self._backlog_bytes -= packed.size
            state.charge(packed)
            batches.setdefault(state, []).append(packed)
        for state, batch in batches.items():
            self._send(state, batch)

    def _advance(self, is_stalled: bool = False) -> None:
        try:
            if not self._failure:
                self._dispatch(is_stalled)
                if not self._hold_count:
                    self._end_if_due()
        except Exception as error:
            self.fail(PipeFailure(False, f"the pipe has failed: {describe(error)}"))
        if self._failure or self._has_delivered:
            self._finish()
        self.monitor.notify_all()

    def _end_if_due(self) -> None:
        if (self._is_closing and self._is_drained()) or not (self._open or self._last_loss):
            self._is_ending = True
            self._stop_awaiting_replacement()
            self._stranded += len(self._backlog)
            self._backlog.clear()
            for state in list(self._open.values()):
                self._end(state)
            self._has_delivered = not self._fan_outs
        elif self._last_loss and not self._replacement_timer:
            seconds = self._terms.replacement_timeout
            self.fail(self._last_loss.without_replacement("consumer", seconds))

    def _end(self, state: ConsumerState) -> None:
        del self._open[state.consumer]
        self._tell(state, MessageKind.END)

    def _unsettled_count(self) -> int:
        """How many items keep the stream from ending."""
        return len(self._backlog)

    def _is_drained(self) -> bool:
        return not (self._backlog or self._last_loss)

    def _watch_for_stall(self, last_count: int | None) -> None:
        if self._unsettled_count() == last_count:
            self._advance(is_stalled=True)
        if count := self._unsettled_count():
            is_loop = any(fan_out.is_loop for fan_out in self._fan_outs)
            delay = _LONGEST_STEP if self._has_been_read and not is_loop else _LONGEST_STALL
            self.monitor.call_later(delay, lambda: self._watch_for_stall(count))

    def _listen(self, fan_out: FanOut) -> None:
        try:
            while not self._failure and fan_out in self._fan_outs:
                consumer, kind, content = fan_out.receive_from_consumer()
                with self.monitor.lock:
                    if kind == MessageKind.FAILED:
                        self.fail(content)
                    elif not self._failure:
                        self._handle(self._fan_outs[fan_out][consumer], kind, content)
        except Exception as error:
            with self.monitor.lock:
                failure = self._failure_from(fan_out, error)
                if self._can_survive(fan_out, error) and not self._failure:
                    (state,) = self._fan_outs[fan_out].values()
                    self._lose(state, failure)
                    self._finish_fan_out(fan_out)  # At once, before a `put` can overtake its items.
                else:
                    self.fail(failure)
        with self.monitor.lock:
            self._finish_fan_out(fan_out)
        fan_out.world.leave_if_finished()

    def _handle(self, state: ConsumerState, kind: int, content: Any) -> None:
        if kind == MessageKind.TAKEN:
            count, size, state.window = content
            self._has_been_read = True
            state.taken += count
            state.held -= count
            state.held_bytes -= size
        elif kind == MessageKind.STOP and state.consumer in self._open:
            self._end(state)
        elif kind == MessageKind.HAVE_ALL:
            state.has_all, state.has_left = True, content
            if all(each.has_all for each in self._fan_outs[state.fan_out].values()):
                self._send_to_all(state.fan_out, MessageKind.RELEASE)
                self._finish_fan_out(state.fan_out)
        self._advance()

    def _finish_fan_out(self, fan_out: FanOut) -> None:
        if self._fan_outs.pop(fan_out, None):
            fan_out.world.finish_end()
            self._advance()

    def _lose(self, state: ConsumerState, loss: PipeFailure) -> None:
        if not self._open.pop(state.consumer, None) or self._open:
            return

        def give_up() -> None:
            if self._last_loss is loss:
                self._replacement_timer = None
                self._advance()

        self._last_loss = loss
        self._replacement_timer = self.monitor.call_later(self._terms.replacement_timeout, give_up)

    def _stop_awaiting_replacement(self) -> None:
        if self._replacement_timer:
            self._replacement_timer.cancel()
        self._last_loss = self._replacement_timer = None
