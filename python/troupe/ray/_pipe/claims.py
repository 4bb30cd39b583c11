"""A consumer that asks an item's producer before it takes the item. redelivery.py says why."""

import collections
import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

from troupe.ray._pipe.consumer import Consumer, ProducerState
from troupe.ray._pipe.fan_out import MessageKind
from troupe.ray._pipe.items import PackedItem
from troupe.ray._pipe.layout import Roster, Terms

# A `get` whose time is up waits this much longer for a GRANT. Or `timeout=0` would never succeed.
_TIME_TO_GRANT = 1.0
_TIME_BEFORE_IDLE = 0.1  # By then a consumer that is at work has usually taken what it holds.


@dataclasses.dataclass
class _Claim:
    """For the first of the arrivals."""

    producer: ProducerState
    number: int
    ticket: int  # Tells its GRANT from that of a claim that has been withdrawn.
    is_granted: bool = False


class ClaimingConsumer(Consumer):
    def __init__(
        self, terms: Terms, roster: Roster, on_finish: Callable[[], None], index: int
    ) -> None:
        super().__init__(terms, roster, on_finish, index)
        self._claim: _Claim | None = None
        self._tickets = itertools.count()
        self._closing: set[ProducerState] = set()
        self._has_idle_timer = False
        self._is_idle = False  # A `get` has found no item, and none has come since.

    def get(self, timeout: float | None) -> PackedItem | None:
        packed = None
        try:
            if (packed := super().get(timeout)) is None:
                self.monitor.wait(self._is_claim_settled, _TIME_TO_GRANT)
                packed = super().get(0)
            return packed
        finally:
            if packed is None:
                self._withdraw()

    async def get_async(self, timeout: float | None) -> PackedItem | None:
        packed = None
        try:
            if (packed := await super().get_async(timeout)) is None:
                await self.monitor.wait_async(self._is_claim_settled, _TIME_TO_GRANT)
                packed = super().get(0)
            return packed
        finally:
            if packed is None:
                self._withdraw()

    def begin_stopping(self) -> None:
        with self.monitor.lock:
            self._withdraw()
            super().begin_stopping()

    def _try_get(self) -> PackedItem | None:
        if not self._arrivals:
            self._note_idleness()
        elif not self._has_stopped:
            producer, number, _ = self._arrivals[0]
            if not self._claim:
                self._claim = _Claim(producer, number, next(self._tickets))
                self._tell(producer, MessageKind.CLAIM, (number, self._claim.ticket))
            if not self._is_claim_settled():
                return None
            self._claim = None
        return super()._try_get()

    def _is_claim_settled(self) -> bool:
        """A producer that has ended can no longer give the item to another."""
        claim = self._claim
        return not claim or claim.is_granted or claim.producer.has_ended or bool(self._failure)

    def _withdraw(self) -> None:
        with self.monitor.lock:
            if claim := self._claim:
                self._claim = None
                self._tell(claim.producer, MessageKind.WITHDRAW, claim.number)
                self.monitor.notify_all()  # Another `get` may be waiting on the same claim.

    def _note_idleness(self) -> None:
        self._closing.intersection_update(self._producers)
        for producer in self._closing:
            self._report(producer)  # It may be all that the end of the stream waits for.
        if self._closing and not self._has_idle_timer:
            self._has_idle_timer = self._is_idle = True
            self.monitor.call_later(_TIME_BEFORE_IDLE, self._ask_for_items)

    def _ask_for_items(self) -> None:
        self._has_idle_timer = False
        if self._is_idle:
            for producer in self._closing:
                self._tell(producer, MessageKind.IDLE)
        self.monitor.notify_all()  # A `get` that still waits sets the timer again.

    def _handle(self, producer: ProducerState, kind: int, content: Any) -> None:
        if kind == MessageKind.ITEMS:
            super()._handle(producer, kind, content)
        with self.monitor.lock:
            if kind == MessageKind.ITEMS:
                self._is_idle = False
            elif kind == MessageKind.GRANT:
                if self._claim and self._claim.ticket == content:
                    self._claim.is_granted = True
            elif kind == MessageKind.CLOSING:
                self._closing.add(producer)
                producer.has_closed = content
            elif kind == MessageKind.RECALL:
                self._drop({(producer, number) for number in content})
            if kind in (MessageKind.ITEMS, MessageKind.CLOSING) and producer in self._closing:
                self._tell(producer, MessageKind.ARRIVED)
            self.monitor.notify_all()

    def _drop(self, recalled: set[tuple[ProducerState, int]]) -> None:
        self._arrivals = collections.deque(
            arrival for arrival in self._arrivals if arrival[:2] not in recalled
        )
        if self._claim and (self._claim.producer, self._claim.number) in recalled:
            self._claim = None
