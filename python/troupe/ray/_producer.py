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
from troupe.ray._items import Parcel
from troupe.ray._lane import FIRST_WINDOW, Fault, Lane, Word
from troupe.ray._monitor import Monitor

# When nothing has been taken for so long, `close` hands out the backlog regardless of windows. The
# consumers may be waiting for it to return.
_LONGEST_STALL = 0.5
# Once they have begun to take items, they are more likely to be working on them.
_LONGEST_STEP = 30.0


@dataclasses.dataclass
class _Account:
    """Of one consumer. An item is held from when it leaves until it is reported as taken."""

    consumer: int
    window: int = FIRST_WINDOW
    held: int = 0
    held_bytes: int = 0
    taken: int = 0
    has_all: bool = False
    has_left: bool = False

    def charge(self, parcel: Parcel) -> None:
        self.held += 1
        self.held_bytes += parcel.size


def _fullness(account: _Account) -> tuple[float, int]:
    return account.held / account.window, account.taken


def _time_to_drain(account: _Account) -> tuple[float, int]:
    return (account.held + 1) / (account.taken + 1), account.taken


class Producer:
    def __init__(self, lane: Lane, capacity: int, is_broadcast: bool) -> None:
        self.monitor = Monitor()
        self._lane = lane
        self._capacity = capacity
        self._is_broadcast = is_broadcast
        self._accounts = [_Account(consumer) for consumer in range(lane.consumer_count)]
        self._open = self._accounts.copy()  # Those that have not been sent END.
        self._backlog: collections.deque[Parcel] = collections.deque()
        self._backlog_bytes = 0
        self._stranded = 0  # Items that were in the backlog when the last consumer stopped.
        self._is_closing = False
        self._has_delivered = False
        self._fault: Fault | None = None
        threading.Thread(target=self._listen, name="troupe-producer", daemon=True).start()

    @property
    def is_unwanted(self) -> bool:
        return not self._open

    def try_put(self, parcel: Parcel, consumer: int | None) -> bool:
        """With the lock held. False if there is no room."""
        self._check_put(consumer)
        held = [account.held_bytes for account in self._open]
        used = self._backlog_bytes + (max(held) if self._is_broadcast else sum(held))
        if used and used + parcel.size > self._capacity:
            return False
        try:
            if self._is_broadcast or consumer is not None:
                for account in self._open if consumer is None else [self._accounts[consumer]]:
                    account.charge(parcel)
                    self._send(account.consumer, [parcel])
            else:
                self._backlog.append(parcel)
                self._backlog_bytes += parcel.size
                if len(self._backlog) == 1:  # Otherwise every window is known to be full.
                    self._deal()
        except BaseException as error:  # Part of an item may have left.
            fault = self._lane.fault_from(error)
            self.fail(fault)
            if isinstance(error, Error):
                raise (self._fault or fault).error("put") from None
            raise
        return True

    def _check_put(self, consumer: int | None) -> None:
        if self._fault:
            raise self._fault.error("put")
        if self._is_closing:
            raise ValueError("put: this producer has closed the pipe; make another for more items")
        if not self._open:
            raise BrokenPipeError("put: every consumer has stopped; close the pipe")
        if consumer is not None and self._accounts[consumer] not in self._open:
            raise BrokenPipeError(f"put: the key leads to consumer {consumer}, which has stopped")

    def begin_closing(self) -> None:
        with self.monitor.lock:
            if not self._is_closing:
                self._is_closing = True
                self.monitor.announce()
                self._watch_backlog(None)

    def has_closed(self) -> bool:
        """With the lock held."""
        if self._fault:
            raise self._fault.error("close")
        if self._has_delivered and self._stranded:
            stranded, self._stranded = self._stranded, 0
            raise BrokenPipeError(
                f"close: every consumer has stopped, and the last {stranded} items reached none"
            )
        return self._has_delivered

    def fail(self, fault: Fault) -> None:
        with self.monitor.lock:
            if self._fault or self._has_delivered:
                return
            self._fault = fault
            self._backlog.clear()
            self._tell_all(Word.FAILED, fault)
            self._lane.tell_producer(0, Word.FAILED, fault)  # Wakes our own thread.
            self.monitor.announce()

    def _tell_all(self, word: Word, content: object = None) -> None:
        with contextlib.suppress(Error):  # Then the lane has failed, and they know.
            for account in self._accounts:
                if not account.has_left:
                    self._lane.tell_consumer(account.consumer, word, content)

    def _send(self, consumer: int, parcels: list[Parcel]) -> None:
        outlines = [(parcel.outline, len(parcel.arrays), parcel.size) for parcel in parcels]
        arrays = [array for parcel in parcels for array in parcel.arrays]
        self._lane.tell_consumer(consumer, Word.ITEMS, outlines, arrays)

    def _deal(self, is_stalled: bool = False) -> None:
        hands: dict[int, list[Parcel]] = {}
        while self._backlog and self._open:
            account = min(self._open, key=_time_to_drain if is_stalled else _fullness)
            if account.held >= account.window and not is_stalled:
                break
            parcel = self._backlog.popleft()
            self._backlog_bytes -= parcel.size
            account.charge(parcel)
            hands.setdefault(account.consumer, []).append(parcel)
        for consumer, parcels in hands.items():
            self._send(consumer, parcels)
        if self._is_closing and not self._backlog:
            while self._open:
                self._lane.tell_consumer(self._open.pop().consumer, Word.END)

    def _watch_backlog(self, last_length: int | None) -> None:
        if self._fault:
            return
        try:
            self._deal(is_stalled=len(self._backlog) == last_length)
        except Exception as error:
            self.fail(self._lane.fault_from(error))
        if length := len(self._backlog):
            are_at_work = any(each.taken for each in self._accounts) and not self._lane.is_loop
            patience = _LONGEST_STEP if are_at_work else _LONGEST_STALL
            self.monitor.call_later(patience, lambda: self._watch_backlog(length))

    def _listen(self) -> None:
        try:
            while not (self._fault or self._has_delivered):
                consumer, word, content = self._lane.hear_consumer()
                with self.monitor.lock:
                    if word == Word.FAILED:
                        self.fail(content)
                    elif not self._fault:
                        self._note(self._accounts[consumer], word, content)
                    self.monitor.announce()
        except Exception as error:
            self.fail(self._lane.fault_from(error))
        self._lane.leave()

    def _note(self, account: _Account, word: int, content: Any) -> None:
        if word == Word.TAKEN:
            count, size, account.window = content
            account.taken += count
            account.held -= count
            account.held_bytes -= size
            self._deal()
        elif word == Word.STOP and account in self._open:
            self._open.remove(account)
            self._lane.tell_consumer(account.consumer, Word.END)
            if not self._open:
                self._stranded = len(self._backlog)
                self._backlog.clear()
        elif word == Word.HAVE_ALL:
            account.has_all, account.has_left = True, content
            if all(each.has_all for each in self._accounts):
                self._has_delivered = True
                self._tell_all(Word.RELEASE)
