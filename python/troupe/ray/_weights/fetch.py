"""Reading one segment from one source. A LookupError says that its copy has been withdrawn."""

import errno
import math
import os
from collections.abc import Callable

import numpy

from troupe.ray._links import Link
from troupe.ray._rpc import Descriptor, deadline_after
from troupe.ray._weights.blocks import Bytes, Region
from troupe.ray._weights.copies import Copies, Copy, map_memory
from troupe.ray._weights.directory import Source
from troupe.ray._weights.plan import Chunk, Segment

# Writes a chunk's pieces to the reader's arrays, from those regions of that memory.
Deliver = Callable[[Chunk, Bytes, list[Region]], None]

TIME_FOR_A_RELAY = 10.0  # For each step. Another source will do, so a stalled one is given up.


class Fetch:
    def __init__(self, segment: Segment, source: Source, deliver: Deliver, deadline: float) -> None:
        self._segment = segment
        self._source = source
        self._deliver = deliver
        self._deadline = deadline

    def next_deadline(self) -> float:
        patience = TIME_FOR_A_RELAY if self._source.trainer is None else math.inf
        return min(self._deadline, deadline_after(patience))

    def by_mapping(self, link: Link) -> None:
        memory, filled = self._map(link), 0
        for chunk in self._segment.chunks:
            if filled < self._end_of(chunk):
                filled = self._await(link, self._end_of(chunk))
            regions = [piece.region_in(self._source.trainer) for piece in chunk.pieces]
            self._deliver(chunk, memory, regions)
        self._await(link, 0)

    def by_messages(self, link: Link, copies: Copies, own: Copy | None) -> None:
        """Each chunk is delivered while the next arrives. They go to `own`, if there is that."""

        def start(chunk: Chunk) -> tuple[Bytes, list[Region]]:
            if own is None:
                memory, shift = numpy.empty(chunk.end - chunk.start, numpy.uint8), chunk.start
            else:
                own.memory.reserve(chunk.end)
                memory, shift = own.memory.bytes, 0
            ours = [each.packed._replace(place=each.packed.place - shift) for each in chunk.pieces]
            theirs = [piece.region_in(self._source.trainer) for piece in chunk.pieces]
            request = [self._source.stamp, self._end_of(chunk), theirs]
            link.start_read(request, [[r.bytes_in(memory) for r in ours]], self.next_deadline())
            return memory, ours

        chunks = self._segment.chunks
        # After a link has failed. Others may be reading those chunks, so they stay as they are.
        while own is not None and chunks[0].end <= own.filled:
            self._deliver(chunks[0], own.memory.bytes, [each.packed for each in chunks[0].pieces])
            if not (chunks := chunks[1:]):
                return
        arriving = start(chunks[0])
        for chunk, following in zip(chunks, [*chunks[1:], None], strict=True):
            link.finish_read(self.next_deadline())
            self._await(link, 0)
            if own is not None:
                copies.fill(own, chunk.end)
            arrived = arriving
            if following is not None:
                arriving = start(following)
            self._deliver(chunk, *arrived)

    def _end_of(self, chunk: Chunk) -> int:
        """How far the source's copy must be filled. A snapshot is whole from the start."""
        return chunk.end if self._source.trainer is None else 0

    def _await(self, link: Link, end: int) -> int:
        """Also shows that all that has been read so far was of the right version."""
        return int(link.connection.call("await", self.next_deadline(), self._source.stamp, end))

    def _map(self, link: Link) -> Bytes:
        """Mappings are kept, since holders reuse their memory and page faults are slow."""
        answer = link.connection.call("map", self.next_deadline(), self._source.stamp)
        if not isinstance(answer, Descriptor):
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))  # The kernel has dropped it.
        name, live_names = answer.value
        try:
            memory: Bytes = link.cache[name] if name in link.cache else map_memory(answer.number)
        finally:
            os.close(answer.number)
        link.cache = {each: link.cache[each] for each in live_names if each in link.cache}
        link.cache[name] = memory
        return memory
