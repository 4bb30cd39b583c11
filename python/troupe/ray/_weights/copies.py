"""The copies that a process serves: a trainer's snapshots, and segments that a reader relays."""

import mmap
import os
import secrets
import threading
import weakref
from typing import Any

import numpy

from troupe.ray._memory_files import create_memory_file
from troupe.ray._rpc import Calls, Descriptor
from troupe.ray._weights.blocks import Bytes, Region


class SharedMemory:
    """Memory that a process on the same node can map. A fork does not copy it."""

    def __init__(self, size: int) -> None:
        descriptor = create_memory_file(b"troupe-weights")
        weakref.finalize(self, os.close, descriptor)
        os.ftruncate(descriptor, max(size, 1))
        self.descriptor = descriptor
        self.name = secrets.token_hex(8)
        self.size = size
        self._mapping = mmap.mmap(descriptor, 0)
        self._reserved = 0
        self.bytes: Bytes = numpy.frombuffer(self._mapping, numpy.uint8)

    def reserve(self, end: int) -> None:
        """Before writing up to there, since a write that finds no memory is a SIGBUS."""
        if end > self._reserved:
            try:
                os.posix_fallocate(self.descriptor, self._reserved, end - self._reserved)
            except OSError as error:
                raise MemoryError(f"there is no room for {self.size} bytes: {error}") from None
            self._reserved = end

    def release(self) -> None:
        """Frees the pages, even though others may still have them mapped."""
        self._mapping.madvise(mmap.MADV_REMOVE)


def map_memory(descriptor: int) -> Bytes:
    # It is never written, but PyTorch has no read-only tensors.
    return numpy.frombuffer(mmap.mmap(descriptor, 0), numpy.uint8)


class Copy:
    def __init__(self, memory: SharedMemory) -> None:
        self.stamp = secrets.token_hex(8)
        self.memory = memory
        self.filled = 0  # From the start.


class Copies:
    """The threads of the process's server read them while its own calls fill them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._by_stamp: dict[str, Copy] = {}
        self.calls: Calls = {"await": self._await_filled, "map": self._map}

    def add(self, memory: SharedMemory) -> Copy:
        with self._changed:
            copy = Copy(memory)
            self._by_stamp[copy.stamp] = copy
            return copy

    def fill(self, copy: Copy, end: int) -> None:
        with self._changed:
            copy.filled = end
            self._changed.notify_all()

    def withdraw(self, copy: Copy) -> SharedMemory:
        """Only then may its memory be reused."""
        with self._changed:
            self._by_stamp.pop(copy.stamp, None)
            self._changed.notify_all()
        return copy.memory

    def find(self, stamp: str, end: int, regions: list[Any]) -> list[list[Bytes]]:
        """As one message."""
        memory = self._await(stamp, end).memory
        return [[Region(*region).bytes_in(memory.bytes) for region in regions]]

    def _await(self, stamp: str, end: int) -> Copy:
        with self._changed:
            while (copy := self._by_stamp.get(stamp)) is not None and copy.filled < end:
                self._changed.wait()
        if copy is None:
            raise LookupError("the copy has been withdrawn")
        return copy

    def _await_filled(self, stamp: str, end: int) -> int:
        return self._await(stamp, end).filled

    def _map(self, stamp: str) -> Descriptor:
        """With the memory's name, and the names of all that a reader has reason to keep mapped."""
        memory = self._await(stamp, 0).memory
        with self._changed:
            names = [copy.memory.name for copy in self._by_stamp.values()]
        return Descriptor(memory.descriptor, [memory.name, names])
