"""A producer that keeps each item until it is taken, and sends it again if its consumer is lost.

Both ends number the items that go to a consumer. Before `get` returns one, the consumer sends CLAIM
and waits for GRANT, and a granted item is never sent again. So the producer alone decides who has
taken what, and no report can be lost with a consumer. A `get` that gives up sends WITHDRAW.

The stream ends only when every item is taken, since any consumer may yet have to stand in for
another. Nobody must then wait for a consumer that has paused. So the producer announces CLOSING, a
consumer with nothing to do says IDLE, and it is sent items that another holds. That other gets a
RECALL only once they have ARRIVED, so they are always in some consumer's memory.
"""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from troupe.ray._pipe.fan_out import FanOut, MessageKind, PipeFailure
from troupe.ray._pipe.items import PackedItem
from troupe.ray._pipe.layout import Roster, Terms
from troupe.ray._pipe.producer import ConsumerState, Producer


@dataclasses.dataclass
class _Copies:
    """The items that one consumer holds, by their numbers."""

    sent_count: int = 0
    unclaimed: dict[int, PackedItem] = dataclasses.field(default_factory=dict)
    # Granted, and not yet reported as taken. The last may still be withdrawn.
    granted: collections.deque[tuple[int, PackedItem]] = dataclasses.field(
        default_factory=collections.deque
    )
    announced: bool | None = None  # What the latest CLOSING said.
    awaited_arrivals: int = 0  # From the first CLOSING on, each message of items is acknowledged.


class _Move(NamedTuple):
    source: ConsumerState
    target: ConsumerState
    numbers: list[int]  # At the source.


class RedeliveringProducer(Producer):
    keeps_items = True

    def __init__(self, terms: Terms, roster: Roster, on_finish: Callable[[], None]) -> None:
        super().__init__(terms, roster, on_finish)
        self._copies: dict[ConsumerState, _Copies] = {}
        self._returned: list[PackedItem] = []  # Taken back, until there is a consumer to send to.
        self._move: _Move | None = None
        self._has_new_consumers = False
        self._has_handed_out = False  # `close` has stopped waiting for items to be taken.

    def has_closed(self) -> bool:
        return super().has_closed() or (
            self._has_handed_out
            and bool(self._open)
            and not any(copies.awaited_arrivals for copies in self._copies.values())
        )

    def _start(self, fan_out: FanOut) -> None:
        super()._start(fan_out)
        self._has_new_consumers = True
        self._copies |= {state: _Copies() for state in self._fan_outs[fan_out].values()}

    def _drop_items(self) -> None:
        super()._drop_items()
        self._returned.clear()
        self._copies.clear()

    def _unsettled_count(self) -> int:
        return 0 if self._has_handed_out else self._untaken_count()

    def _untaken_count(self) -> int:
        return len(self._backlog) + len(self._returned) + sum(each.held for each in self._copies)

    def _is_drained(self) -> bool:
        return not self._untaken_count()

    def _send(self, state: ConsumerState, batch: list[PackedItem]) -> None:
        copies = self._copies[state]
        copies.unclaimed.update(enumerate(batch, copies.sent_count))
        copies.sent_count += len(batch)
        copies.awaited_arrivals += copies.announced is not None
        super()._send(state, batch)

    def _dispatch(self, ignores_windows: bool = False) -> None:
        if self._has_new_consumers and not self._is_closing:
            self._has_new_consumers = False
            self._recall_moved_keys()
        if self._returned and (self._open or not (self._last_loss or self._hold_count)):
            self._requeue()
        self._has_handed_out |= ignores_windows and bool(self._open)
        super()._dispatch(self._has_handed_out)
        if not self._is_closing:
            return
        for state in self._open.values():
            if (copies := self._copies[state]).announced != self._has_handed_out:
                copies.announced = self._has_handed_out
                copies.awaited_arrivals += 1
                self._tell(state, MessageKind.CLOSING, self._has_handed_out)

    def _recall_moved_keys(self) -> None:
        """A key's untaken items move with it, or later ones would overtake them."""
        for state in self._open.values():
            if numbers := sorted(
                number
                for number, packed in self._copies[state].unclaimed.items()
                if packed.key is not None and self._owner_of(packed.key) is not state
            ):
                self._returned += self._take_back(state, numbers)
                self._tell(state, MessageKind.RECALL, numbers)

    def _take_back(self, state: ConsumerState, numbers: list[int]) -> list[PackedItem]:
        batch = [self._copies[state].unclaimed.pop(number) for number in numbers]
        state.held -= len(batch)
        state.held_bytes -= sum(packed.size for packed in batch)
        return batch

    def _requeue(self) -> None:
        """A keyed item leaves at once, ahead of any that is put later."""
        returned, self._returned = self._returned, []
        unrouted = []
        for packed in returned:
            if packed.key is None or not self._open:
                unrouted.append(packed)
            else:
                (owner := self._owner_of(packed.key)).charge(packed)
                self._send(owner, [packed])
        self._backlog.extendleft(reversed(unrouted))
        self._backlog_bytes += sum(packed.size for packed in unrouted)

    def _handle(self, state: ConsumerState, kind: int, content: Any) -> None:
        copies = self._copies[state]
        if kind == MessageKind.CLAIM:
            number, ticket = content
            if packed := copies.unclaimed.pop(number, None):  # Otherwise a RECALL is the answer.
                copies.granted.append((number, packed))
                self._tell(state, MessageKind.GRANT, ticket)
            return
        if kind == MessageKind.WITHDRAW:
            if copies.granted and copies.granted[-1][0] == content:
                copies.unclaimed[content] = copies.granted.pop()[1]
        elif kind == MessageKind.TAKEN:
            for _ in range(content[0]):
                copies.granted.popleft()
        elif kind == MessageKind.ARRIVED:
            copies.awaited_arrivals -= 1
            if self._move and self._move.target is state and not copies.awaited_arrivals:
                self._finish_move()
        elif kind == MessageKind.IDLE:
            if state.consumer in self._open and not (self._move or copies.unclaimed):
                self._begin_move(state)
        elif kind == MessageKind.HAVE_ALL:  # What it still holds, `stop` returns.
            self._forget(state)
        super()._handle(state, kind, content)

    def _begin_move(self, target: ConsumerState) -> None:
        """Moves half of the items without a key that the fullest consumer holds."""

        def movable(state: ConsumerState) -> list[int]:
            return sorted(
                n for n, each in self._copies[state].unclaimed.items() if each.key is None
            )

        source = max(self._open.values(), key=lambda state: len(movable(state)))
        if not (numbers := movable(source)):
            return
        self._move = _Move(source, target, numbers[len(numbers) // 2 :])
        batch = self._take_back(source, self._move.numbers)
        for packed in batch:
            target.charge(packed)
        self._send(target, batch)

    def _finish_move(self) -> None:
        move, self._move = self._move, None
        if move and move.source.consumer in self._open:
            self._tell(move.source, MessageKind.RECALL, move.numbers)

    def _end(self, state: ConsumerState) -> None:
        if self._move and self._move.source is state:  # After END it would not ask for them.
            self._finish_move()
        super()._end(state)

    def _lose(self, state: ConsumerState, loss: PipeFailure) -> None:
        self._returned += self._take_back(state, sorted(self._copies[state].unclaimed))
        super()._lose(state, loss)
        self._forget(state)

    def _forget(self, state: ConsumerState) -> None:
        del self._copies[state]
        if self._move and self._move.target is state:
            self._finish_move()
