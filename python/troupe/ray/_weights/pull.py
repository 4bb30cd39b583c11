"""Pinning a version, and filling a reader's arrays from it."""

import contextlib
import errno
import functools
import logging
import time
from collections.abc import Iterator
from typing import Any

from troupe import _errors
from troupe._shards import index_in
from troupe.ray._rpc import Address
from troupe.ray._weights.blocks import Bytes, Region, assign
from troupe.ray._weights.catalog import Catalog
from troupe.ray._weights.copies import Copy, SharedMemory
from troupe.ray._weights.directory import Source
from troupe.ray._weights.fetch import Fetch
from troupe.ray._weights.participant import Relayed, Session
from troupe.ray._weights.plan import Chunk, Segment, check_fit, make_plan
from troupe.ray._weights.state import Held

_SECONDS_BETWEEN_CALLS = 1.0  # To the directory, while waiting or reading.
_QUIET_WAIT = 60.0
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # The reader's own, so no source will do.


class VersionGoneError(_errors.Error):
    """The pin has given way, or a trainer has been lost."""


class _ReaderError(Exception):
    """Carries a failure that is not the source's past the code that would try another."""


class Pull:
    def __init__(self, session: Session, deadline: float, relays: bool) -> None:
        self._session = session
        self._participant = session.participant
        self._deadline = deadline
        self._relays = relays
        self._next_renewal = 0.0
        self.has_written = False

    def pin(self, least: int | None, is_exact: bool) -> None:
        """Waits for a version, and sets `number` and `catalog`."""
        wanted = "a version" if least is None else f"version {least}"
        time_to_warn = time.monotonic() + _QUIET_WAIT
        while True:
            known = self._participant.catalog
            seconds = max(0, min(_SECONDS_BETWEEN_CALLS, self._deadline - time.monotonic()))
            answer = self._session.call("pin", least, is_exact, known.name, seconds)
            if "obstacle" not in answer:
                break
            text = f"waiting for {wanted}: {answer['obstacle']}"
            if time.monotonic() >= self._deadline:
                raise _errors.TimeoutError(f"it timed out {text}")
            if time.monotonic() >= time_to_warn:
                logging.getLogger("troupe.ray").warning("troupe: pull is still %s", text)
                time_to_warn = float("inf")
        if answer["tensors"] is not None:
            known = self._participant.catalog = Catalog(answer["catalog"], answer["tensors"])
        self.catalog = known
        self.number: int = answer["number"]
        self._version_stamp: str = answer["stamp"]

    def read(self, targets: dict[str, Held]) -> None:
        check_fit(self.catalog, self.number, targets)
        self._participant.links.drop_dead()  # Their mappings keep dead processes' memory.
        with self._one_at_a_time():
            for segment in self._plan(targets):
                try:
                    self._read_segment(segment, targets)
                except _ReaderError as error:
                    raise error.args[0] from error.args[0].__cause__

    @contextlib.contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        while not self._participant.pulling.acquire(timeout=_SECONDS_BETWEEN_CALLS):
            self._ask("renew")
            if time.monotonic() >= self._deadline:
                raise _errors.TimeoutError("it timed out waiting for another thread's pull")
        try:
            yield
        finally:
            self._participant.pulling.release()

    def _plan(self, targets: dict[str, Held]) -> list[Segment]:
        boxes = [(name, [shard.box for shard in held.shards]) for name, held in targets.items()]
        if self._participant.last_plan[0] != (key := (self.catalog.name, boxes)):
            self._participant.last_plan = key, make_plan(self.catalog, self.number, targets)
        return self._participant.last_plan[1]

    def _ask(self, name: str, *arguments: object) -> Any:
        self._next_renewal = time.monotonic() + _SECONDS_BETWEEN_CALLS
        try:
            return self._session.call(name, *arguments)
        except LookupError as error:
            raise VersionGoneError(str(error)) from None

    def _read_segment(self, segment: Segment, targets: dict[str, Held]) -> None:
        deliver = functools.partial(self._deliver, targets)
        known = self._participant.relayed.get(segment.name)
        if known is not None and known.version_stamp == self._version_stamp:
            for chunk in segment.chunks:
                deliver(chunk, known.copy.memory.bytes, [each.packed for each in chunk.pieces])
            return
        failed: list[str] = []  # Their stamps.
        trainer, cause = segment.trainers[0], None
        while True:
            with self._own_copy(segment) as own:
                answer = self._ask(
                    "find_source",
                    segment.name,
                    segment.trainers,
                    failed,
                    self._participant.address,
                    own and own.stamp,
                )
                if answer is None:
                    text = f"trainer {trainer} has died or cannot be reached"
                    raise _errors.peer_lost(text, trainer) from cause
                source = Source(Address(*answer[0]), *answer[1:])
                try:
                    return self._fetch(Fetch(segment, source, deliver, self._deadline), source, own)
                except (OSError, LookupError, _errors.Error) as error:
                    if isinstance(error, OSError) and error.errno in _SHORTAGES:
                        raise
                    if time.monotonic() >= self._deadline:
                        whom = "a reader" if source.trainer is None else f"trainer {source.trainer}"
                        text = f"it timed out reading from {whom} on {source.address.host}"
                        raise _errors.TimeoutError(text) from error
                    failed.append(source.stamp)
                    if source.trainer is not None:
                        trainer, cause = source.trainer, error

    def _fetch(self, fetch: Fetch, source: Source, own: Copy | None) -> None:
        participant = self._participant
        work = (
            fetch.by_mapping
            if source.address.is_local
            else functools.partial(fetch.by_messages, copies=participant.copies, own=own)
        )
        participant.links.use(source.address, fetch.next_deadline(), work)

    @contextlib.contextmanager
    def _own_copy(self, segment: Segment) -> Iterator[Copy | None]:
        """It is kept if the block fills it. Its memory is taken only as it is written."""
        relayed, copies = self._participant.relayed, self._participant.copies
        size = segment.chunks[-1].end
        earlier = relayed.pop(segment.name, None)
        spare = copies.withdraw(earlier.copy) if earlier else None
        own = copies.add(spare or SharedMemory(size)) if self._relays else None
        try:
            yield own
        finally:
            if own is not None and own.filled == size:
                relayed[segment.name] = Relayed(own, self._version_stamp, segment.net_bytes)
                excess = sum(each.net_bytes for each in relayed.values()) - self.catalog.bytes
                while excess > 0:
                    oldest = relayed.pop(next(iter(relayed)))
                    copies.withdraw(oldest.copy).release()
                    excess -= oldest.net_bytes
            elif memory := (copies.withdraw(own) if own else spare):
                memory.release()

    def _deliver(
        self, targets: dict[str, Held], chunk: Chunk, memory: Bytes, regions: list[Region]
    ) -> None:
        try:
            if time.monotonic() >= self._next_renewal:
                self._ask("renew")
            self.has_written = True
            for piece, region in zip(chunk.pieces, regions, strict=True):
                held = targets[piece.name]
                shard = held.shards[piece.shard]
                source = region.view(memory, piece.dtype, held.kind)
                assign(shard.array[index_in(piece.box, shard.box)], source)
        except Exception as error:
            raise _ReaderError(error) from None
