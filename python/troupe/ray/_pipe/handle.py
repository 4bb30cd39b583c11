"""The calls that a program makes on a pipe."""

import contextlib
import functools
import numbers
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, Literal

from ray.actor import ActorHandle

from troupe._errors import Error, TimeoutError
from troupe._timeouts import check_join_timeout, check_timeout
from troupe.ray._actors import checked_actors
from troupe.ray._pipe.consumer import Consumer
from troupe.ray._pipe.directory import Directory
from troupe.ray._pipe.fan_out import PipeFailure
from troupe.ray._pipe.items import PackedItem, number_of, pack, unpack
from troupe.ray._pipe.layout import Roster, Terms
from troupe.ray._pipe.member import fail_member, members
from troupe.ray._pipe.producer import Producer
from troupe.ray._sides import checked_side


class Pipe:
    """A stream of items from producers to consumers, as returned by `pipe`.

    Pass it to the actors' methods. A copy that was passed before an `add` goes on working.
    The methods have these exceptions in common.

    Raises:
        troupe.PeerLostError: A member has died before finishing its part. With
            `on_loss="continue"`, only if its whole side is gone and nobody has been added in time.
            The error's `rank` counts the producers first, and then the consumers.
        troupe.Error: The pipe has been aborted, or this process is not the producer or consumer
            that the method needs.

    Attributes:
        capacity: How many bytes each producer may have put that no consumer has taken yet.
        is_broadcast: Whether every consumer gets every item.
    """

    def __init__(
        self, producer_count: int, consumer_count: int, capacity: int, is_broadcast: bool
    ) -> None:
        self.capacity = capacity
        self.is_broadcast = is_broadcast
        self._token = uuid.uuid4().hex
        self._known_roster = Roster(producer_count, consumer_count, tuple(range(consumer_count)))
        self._directory: Directory | None = None  # Only in the process that made the pipe.

    def __getstate__(self) -> dict[str, Any]:
        # An actor that kept the handle would otherwise keep itself and the others alive.
        return self.__dict__ | {"_directory": None, "_known_roster": self._roster()}

    def __repr__(self) -> str:
        return f"<troupe.ray.Pipe from {self.producer_count} to {self.consumer_count} actors>"

    @property
    def producer_count(self) -> int:
        """The number of producers, including those that have closed or been lost."""
        return self._roster().producer_count

    @property
    def consumer_count(self) -> int:
        """The number of consumers, including those that have stopped or been lost."""
        return self._roster().consumer_count

    def add(
        self,
        producers: Iterable["ActorHandle[Any]"] = (),
        consumers: Iterable["ActorHandle[Any]"] = (),
        *,
        timeout: float = 60,
    ) -> None:
        """Connects more actors to a running pipe. Call it in the process that made the pipe.

        The present members may be busy, in the pipe or elsewhere. The stream does not end while the
        call runs. A new consumer takes over the keys of one that has stopped or been lost.

        Args:
            producers: Actors that will put items. The stream then lasts until they close too.
            consumers: Actors that will get items. In a broadcast pipe, those put from now on.
            timeout: Seconds that the new actors have to join, and the members to answer.

        Raises:
            ValueError: An actor is listed twice, or is on that side of the pipe already.
            troupe.TimeoutError: A new actor was still busy or starting after `timeout`. The pipe
                goes on as it was.
            troupe.PeerLostError: A new actor has died. The pipe goes on as it was.
            troupe.Error: The stream has ended, or the pipe has failed.
        """
        senders = checked_actors("add", producers, "producers", must_differ=True)
        receivers = checked_actors("add", consumers, "consumers", must_differ=True)
        check_join_timeout("add", timeout)
        if self._directory is None:
            raise Error("add: this is a copy of the pipe; call it on what troupe.ray.pipe returned")
        if senders or receivers:
            self._directory.add(senders, receivers, timeout)

    def consumer_of(self, key: Any) -> int:
        """Says where items with a key go. The answer is the same in the driver and every member.

        Args:
            key: An integer, a float, a string, bytes, or a tuple of those.

        Returns:
            An index into the consumers, in which added ones come last. For an integer it is `key`
            modulo the first number of consumers, unless an added one has taken that one's place.

        Raises:
            TypeError: The key has another type, or is NaN.
        """
        owners = self._roster().key_owners
        return owners[number_of(key) % len(owners)]

    def put(
        self, item: Any, key: Any = None, *, copy: bool = True, timeout: float | None = None
    ) -> None:
        """Adds an item to the stream, in a producer. It waits for room, but not for the transfer.

        Args:
            item: An array, or dicts, lists and tuples of arrays and plain values. Of a DTensor,
                this process's part is sent, and arrives as a `troupe.Shard`.
            key: Sends the item to consumer `consumer_of(key)`. With None, any consumer gets it.
            copy: Whether to copy the item's arrays. With False, they must not change until `close`
                has returned. A pipe that may have to send the item again always copies.
            timeout: Seconds to wait for room, or None for no limit.

        Raises:
            troupe.TimeoutError: The pipe stayed full. The item was not put.
            BrokenPipeError: Every consumer that could get the item has stopped.
            ValueError: This producer has closed the pipe, or a broadcast pipe was given a key.
        """
        producer = self._producer("put", timeout)
        if not producer.monitor.wait(self._prepare_put(producer, item, key, copy), timeout):
            raise _no_room(timeout)

    async def put_async(
        self, item: Any, key: Any = None, *, copy: bool = True, timeout: float | None = None
    ) -> None:
        """The `async` form of `put`."""
        producer = self._producer("put", timeout)
        attempt = self._prepare_put(producer, item, key, copy)
        if not await producer.monitor.wait_async(attempt, timeout):
            raise _no_room(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Ends this producer's stream, and waits until the consumers' memory has all of its items.

        With `on_loss="continue"` it waits until they are taken, as long as consumers keep taking.

        Args:
            timeout: Seconds to wait, or None for no limit.

        Raises:
            troupe.TimeoutError: Items are still in transit. Call it again to wait longer.
            BrokenPipeError: Every consumer has stopped, and some items reached none.
        """
        producer = self._producer("close", timeout)
        producer.begin_closing()
        if not producer.monitor.wait(producer.has_closed, timeout):
            raise _unfinished("close", timeout)

    async def close_async(self, timeout: float | None = None) -> None:
        """The `async` form of `close`."""
        producer = self._producer("close", timeout)
        producer.begin_closing()
        if not await producer.monitor.wait_async(producer.has_closed, timeout):
            raise _unfinished("close", timeout)

    def get(self, timeout: float | None = None) -> Any:
        """Takes the next item, in a consumer.

        Args:
            timeout: Seconds to wait for one, or None for no limit.

        Returns:
            The item. Its arrays have the shapes, dtypes and frameworks that they were put with.

        Raises:
            EOFError: All producers have closed the pipe, and no item is left.
            troupe.TimeoutError: No item came. The pipe stays usable.
        """
        consumer = self._consumer("get", timeout)
        return _unpacked(consumer.get(timeout), timeout)

    async def get_async(self, timeout: float | None = None) -> Any:
        """The `async` form of `get`."""
        consumer = self._consumer("get", timeout)
        return _unpacked(await consumer.get_async(timeout), timeout)

    def __iter__(self) -> Iterator[Any]:
        """`for item in pipe` calls `get` until the stream ends.

        Yields:
            This consumer's items.
        """
        consumer = self._consumer("get", None)
        while True:
            try:
                packed = consumer.get(None)
            except EOFError:
                return
            yield _unpacked(packed, None)

    async def __aiter__(self) -> AsyncIterator[Any]:
        """`async for item in pipe` calls `get_async` until the stream ends.

        Yields:
            This consumer's items.
        """
        consumer = self._consumer("get", None)
        while True:
            try:
                packed = await consumer.get_async(None)
            except EOFError:
                return
            yield _unpacked(packed, None)

    def stop(self, timeout: float | None = None) -> list[Any]:
        """Leaves the stream early, in a consumer. Later items without a key go to the others.

        Args:
            timeout: Seconds to wait for items that are in transit, or None for no limit.

        Returns:
            The items that had been sent to this consumer, and that it had not taken.

        Raises:
            troupe.TimeoutError: Items are still in transit. Call it again to wait longer.
        """
        consumer = self._consumer("stop", timeout)
        consumer.begin_stopping()
        if not consumer.monitor.wait(consumer.has_left, timeout):
            raise _unfinished("stop", timeout)
        return [unpack(packed) for packed in consumer.take_rest()]

    async def stop_async(self, timeout: float | None = None) -> list[Any]:
        """The `async` form of `stop`."""
        consumer = self._consumer("stop", timeout)
        consumer.begin_stopping()
        if not await consumer.monitor.wait_async(consumer.has_left, timeout):
            raise _unfinished("stop", timeout)
        return [unpack(packed) for packed in consumer.take_rest()]

    def abort(self, reason: str = "no reason was given") -> None:
        """Fails the pipe for every member and frees it, without waiting for them.

        Call it in a member, or in the process that made the pipe.

        Args:
            reason: What to tell the members.
        """
        if self._token not in members and self._directory is None:
            raise Error("abort: this process is no member of the pipe, and did not make it")
        failure = PipeFailure(False, f"the pipe has been aborted: {reason}")
        fail_member(None, self._token, failure)
        if self._directory:
            self._directory.abort(failure)

    def __enter__(self) -> "Pipe":
        """Begins a `with` block whose end calls `close` in a producer, or `abort` on an exception.

        Returns:
            This pipe.
        """
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._is_unwanted(error):
            with contextlib.suppress(BrokenPipeError, Error):
                self.close()
        elif error is not None:
            self.abort(f"{error!r:.1000}")
        elif self._own_producer():
            self.close()

    async def __aenter__(self) -> "Pipe":
        """`async with pipe` is `with pipe`, but closes with `close_async`.

        Returns:
            This pipe.
        """
        return self

    async def __aexit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        if self._is_unwanted(error):
            with contextlib.suppress(BrokenPipeError, Error):
                await self.close_async()
        elif error is not None:
            self.abort(f"{error!r:.1000}")
        elif self._own_producer():
            await self.close_async()

    def _roster(self) -> Roster:
        """The latest that this process has heard of."""
        sources = self._directory, members.get(self._token)
        return max([self._known_roster, *(source.roster for source in sources if source)])

    def _own_producer(self) -> Producer | None:
        member = members.get(self._token)
        return member.producer if member else None

    def _is_unwanted(self, error: BaseException | None) -> bool:
        """Whether the error only says that all consumers have stopped, which is no abort."""
        producer = self._own_producer()
        return isinstance(error, BrokenPipeError) and producer is not None and producer.is_unwanted

    def _producer(self, call: str, timeout: float | None) -> Producer:
        check_timeout(call, timeout)
        if (producer := self._own_producer()) is None:
            raise _not_a_member(call, "producers")
        return producer

    def _consumer(self, call: str, timeout: float | None) -> Consumer:
        check_timeout(call, timeout)
        member = members.get(self._token)
        if member is None or (consumer := member.consumer) is None:
            raise _not_a_member(call, "consumers")
        return consumer

    def _prepare_put(
        self, producer: Producer, item: Any, key: Any, copies: bool
    ) -> Callable[[], bool]:
        if key is not None and self.is_broadcast:
            raise ValueError(
                f"put: key is {key!r:.100}, but a broadcast pipe gives every consumer every item; "
                "leave the key off"
            )
        number = None if key is None else number_of(key)
        return functools.partial(
            producer.try_put, pack(item, copies or producer.keeps_items, number)
        )


def _unpacked(packed: PackedItem | None, timeout: float | None) -> Any:
    if packed is None:
        raise TimeoutError(f"get: no item came within {timeout:g} s; the pipe goes on")
    return unpack(packed)


def _no_room(timeout: float | None) -> TimeoutError:
    return TimeoutError(f"put: the pipe was still full after {timeout:g} s; the item was not put")


def _unfinished(call: str, timeout: float | None) -> TimeoutError:
    return TimeoutError(
        f"{call}: items were still on their way after {timeout:g} s; call it again to wait longer"
    )


def _not_a_member(call: str, side: str) -> Error:
    return Error(
        f"{call}: this process is not one of the pipe's {side}; call it in one of those actors, "
        "or have the driver pass this one, if it is new or has restarted, to the pipe's add"
    )


def pipe(
    producers: Iterable["ActorHandle[Any]"],
    consumers: Iterable["ActorHandle[Any]"],
    *,
    capacity: int = 64 << 20,
    broadcast: bool = False,
    timeout: float = 60,
    on_loss: Literal["raise", "continue"] = "raise",
    replacement_timeout: float = 10,
) -> Pipe:
    """Connects every producer with every consumer. Call it in the driver.

    Args:
        producers: The actors that put items.
        consumers: The actors that get them. An actor may be on both sides.
        capacity: How many bytes each producer may have put that no consumer has taken yet.
        broadcast: Whether every consumer gets every item. Otherwise each item goes to one.
        timeout: Seconds that the actors have to join.
        on_loss: What a member's death does. With "raise" it fails the pipe. With "continue" the
            others go on, and get the items that a lost consumer had not taken.
        replacement_timeout: With "continue", seconds that the pipe waits for a call of `add` after
            it has lost a producer, or its last consumer.

    Returns:
        The pipe, to pass to the actors' methods.

    Raises:
        ValueError: A side is empty or lists an actor twice, or an option has a wrong value.
        troupe.TimeoutError: An actor was still busy or restarting after `timeout`.
        troupe.PeerLostError: An actor has died.
    """
    senders = checked_side("pipe", "producers", producers)
    receivers = checked_side("pipe", "consumers", consumers)
    check_join_timeout("pipe", timeout)
    if not isinstance(capacity, int):
        raise TypeError(f"pipe: capacity is {capacity!r}, but must be a whole number of bytes")
    if capacity < 1:
        raise ValueError(f"pipe: capacity is {capacity}, but must be 1 or more bytes")
    if on_loss not in ("raise", "continue"):
        raise ValueError(f'pipe: on_loss is {on_loss!r}, but must be "raise" or "continue"')
    _check_replacement_timeout(replacement_timeout)
    terms = Terms(capacity, broadcast, on_loss == "continue", float(replacement_timeout))
    handle = Pipe(len(senders), len(receivers), capacity, broadcast)
    handle._directory = Directory(handle._token, terms, handle._known_roster)
    handle._directory.open(senders, receivers, timeout)
    return handle


def _check_replacement_timeout(seconds: object) -> None:
    problem = f"pipe: replacement_timeout is {seconds!r}, but must be"
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"{problem} a number of seconds")
    if not float(seconds) >= 0:
        raise ValueError(f"{problem} 0 or more seconds")
