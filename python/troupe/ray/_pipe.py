"""Streams of items from one group of actors to another."""

import contextlib
import functools
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle

from troupe._errors import Error, PeerLostError, TimeoutError
from troupe.ray._actors import LONGEST_TIMEOUT, check_join_timeout, check_timeout
from troupe.ray._consumer import Consumer
from troupe.ray._fan_out import FanOut, Layout, PipeFailure, PipeWorld
from troupe.ray._items import PackedItem, number_of, pack, unpack
from troupe.ray._producer import Producer
from troupe.ray._sides import checked_side, connect


class _Ends(NamedTuple):
    producer: Producer | None = None
    consumer: Consumer | None = None


_NO_ENDS = _Ends()
_ends: dict[str, _Ends] = {}  # In an actor, by the pipe's token.


class Pipe:
    """A stream of items from producers to consumers, as returned by `pipe`.

    Pass it to the actors' methods. The methods have these exceptions in common.

    Raises:
        troupe.PeerLostError: A member has died before finishing its part. The error's `rank`
            counts the producers first, and then the consumers.
        troupe.Error: The pipe has been aborted, or this process is not the producer or consumer
            that the method needs.

    Attributes:
        producer_count: The number of producers.
        consumer_count: The number of consumers.
        capacity: How many bytes each producer may have put that no consumer has taken yet.
        is_broadcast: Whether every consumer gets every item.
    """

    def __init__(
        self, producer_count: int, consumer_count: int, capacity: int, is_broadcast: bool
    ) -> None:
        self.producer_count = producer_count
        self.consumer_count = consumer_count
        self.capacity = capacity
        self.is_broadcast = is_broadcast
        self._token = uuid.uuid4().hex
        self._actors: list[ActorHandle[Any]] = []

    def __getstate__(self) -> dict[str, Any]:
        # An actor that kept the handle would otherwise keep itself and the others alive.
        return self.__dict__ | {"_actors": []}

    def __repr__(self) -> str:
        return f"<troupe.ray.Pipe from {self.producer_count} to {self.consumer_count} actors>"

    def consumer_of(self, key: Any) -> int:
        """Says where items with a key go. The answer is the same in every process.

        Args:
            key: An integer, a float, a string, bytes, or a tuple of those.

        Returns:
            An index into the consumers. For an integer it is `key % consumer_count`.

        Raises:
            TypeError: The key has another type, or is NaN.
        """
        return number_of(key) % self.consumer_count

    def put(
        self, item: Any, key: Any = None, *, copy: bool = True, timeout: float | None = None
    ) -> None:
        """Adds an item to the stream, in a producer. It waits for room, but not for the transfer.

        Args:
            item: An array, or dicts, lists and tuples of arrays and plain values.
            key: Sends the item to consumer `consumer_of(key)`. With None, any consumer gets it.
            copy: Whether to copy the item's arrays. With False, they must not change until `close`
                has returned.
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
        return _unpacked(consumer.monitor.wait(consumer.try_get, timeout), timeout)

    async def get_async(self, timeout: float | None = None) -> Any:
        """The `async` form of `get`."""
        consumer = self._consumer("get", timeout)
        return _unpacked(await consumer.monitor.wait_async(consumer.try_get, timeout), timeout)

    def __iter__(self) -> Iterator[Any]:
        """`for item in pipe` calls `get` until the stream ends.

        Yields:
            This consumer's items.
        """
        consumer = self._consumer("get", None)
        while True:
            try:
                packed = consumer.monitor.wait(consumer.try_get, None)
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
                packed = await consumer.monitor.wait_async(consumer.try_get, None)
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
        if self._token not in _ends and not self._actors:
            raise Error("abort: this process is no member of the pipe, and did not make it")
        failure = PipeFailure(False, f"the pipe has been aborted: {reason}")
        _fail(None, self._token, failure)
        for actor in self._actors:
            actor.__ray_call__.remote(_fail, self._token, failure)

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
        elif _ends.get(self._token, _NO_ENDS).producer:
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
        elif _ends.get(self._token, _NO_ENDS).producer:
            await self.close_async()

    def _is_unwanted(self, error: BaseException | None) -> bool:
        """Whether the error only says that all consumers have stopped, which is no abort."""
        producer = _ends.get(self._token, _NO_ENDS).producer
        return isinstance(error, BrokenPipeError) and producer is not None and producer.is_unwanted

    def _producer(self, call: str, timeout: float | None) -> Producer:
        check_timeout(call, timeout)
        if (producer := _ends.get(self._token, _NO_ENDS).producer) is None:
            raise _not_a_member(call, "producers")
        return producer

    def _consumer(self, call: str, timeout: float | None) -> Consumer:
        check_timeout(call, timeout)
        if (consumer := _ends.get(self._token, _NO_ENDS).consumer) is None:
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
        consumer = None if key is None else self.consumer_of(key)
        return functools.partial(producer.try_put, pack(item, copies), consumer)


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
        "and make a new pipe for an actor that has restarted"
    )


def _open(
    _actor: object, handle: Pipe, layout: Layout, producer: int | None, consumer: int | None
) -> None:
    end_count = (producer is not None) + (consumer is not None) * layout.producer_count
    world = PipeWorld(layout, end_count)
    fan_outs = [
        FanOut(world, place)
        for place in range(layout.producer_count)
        if place == producer or consumer is not None
    ]
    own_fan_out = None if producer is None else fan_outs[0 if consumer is None else producer]
    _ends[handle._token] = _Ends(
        None
        if own_fan_out is None
        else Producer(own_fan_out, handle.capacity, handle.is_broadcast),
        None if consumer is None else Consumer(fan_outs, consumer, handle.capacity),
    )


def _fail(_actor: object, token: str, failure: PipeFailure) -> None:
    for end in _ends.get(token, _NO_ENDS):
        if end is not None:
            end.fail(failure)


def pipe(
    producers: Iterable["ActorHandle[Any]"],
    consumers: Iterable["ActorHandle[Any]"],
    *,
    capacity: int = 64 << 20,
    broadcast: bool = False,
    timeout: float = 60,
) -> Pipe:
    """Connects every producer with every consumer. Call it in the driver.

    Args:
        producers: The actors that put items.
        consumers: The actors that get them. An actor may be on both sides.
        capacity: How many bytes each producer may have put that no consumer has taken yet.
        broadcast: Whether every consumer gets every item. Otherwise each item goes to one.
        timeout: Seconds that the actors have to join.

    Returns:
        The pipe, to pass to the actors' methods.

    Raises:
        ValueError: A side is empty or lists an actor twice, or `capacity` is less than 1.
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
    handle = Pipe(len(senders), len(receivers), capacity, broadcast)
    handle._actors = list({actor._actor_id: actor for actor in [*senders, *receivers]}.values())
    places = [
        {actor._actor_id: place for place, actor in enumerate(side)}
        for side in (senders, receivers)
    ]
    with contextlib.ExitStack() as undoing:
        world, ranks = connect("pipe", senders, receivers, timeout)
        undoing.callback(world.close, 0)
        layout = Layout(world.token, len(senders), ranks)
        calls = [
            actor.__ray_call__.remote(
                _open, handle, layout, *(side.get(actor._actor_id) for side in places)
            )
            for actor in handle._actors
        ]
        try:
            ray.get(calls, timeout=min(timeout, LONGEST_TIMEOUT))
        except ray.exceptions.RayActorError as error:
            raise PeerLostError("pipe: one of the actors has died; replace it") from error
        except ray.exceptions.GetTimeoutError as error:
            raise TimeoutError(f"pipe: an actor was still busy after {timeout:g} s") from error
        undoing.pop_all()
    return handle
