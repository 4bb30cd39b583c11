"""Pickling, for the `_object` calls of native/objects.cpp.

A failure travels in place of the object, so that every member raises it and none is left waiting.
"""

import pickle
from typing import Any

from troupe._errors import describe

_FAILURE = b"!"  # No pickle begins so.


class Exchange:
    """One call's objects, and this member's first failure with them."""

    def __init__(self, call: str, rank: int) -> None:
        self._call, self._rank = call, rank
        self._cause: Exception | None = None
        self.objects: list[Any] = []

    def pack(self, value: Any) -> bytes:
        try:
            return pickle.dumps(value, protocol=5)
        except Exception as error:
            return self._failure(f"pickle its {type(value).__qualname__}", error)

    def check_packed(self, *packed: Any) -> None:
        self._raise_any(pickle.PicklingError, packed)

    def unpack(self, packed: Any, source: int) -> bytes:
        """Adds it to `objects`. Returns the failure, which is empty if there is none."""
        try:
            self.objects.append(pickle.loads(packed))
        except Exception as error:
            return self._failure(f"unpickle the object from rank {source}", error)
        return b""

    def check_unpacked(self, *failures: bytes) -> None:
        self._raise_any(pickle.UnpicklingError, failures)

    def _failure(self, deed: str, error: Exception) -> bytes:
        self._cause = error
        return _FAILURE + f"rank {self._rank} cannot {deed}: {describe(error)}".encode()

    def _raise_any(self, kind: type[Exception], messages: tuple[Any, ...]) -> None:
        for message in messages:
            if bytes(message[:1]) == _FAILURE:
                raise kind(f"{self._call}: {bytes(message[1:]).decode()}") from self._cause
