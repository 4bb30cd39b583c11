"""Troupe's requests, as the `Work` that torch.distributed expects.

Requests start with no time-out, since a time-out counts from the wait.
"""

import contextlib
import datetime
import threading
import time
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed
from torch import Tensor

from troupe import _torch_threads
from troupe._core import Request
from troupe._errors import Error, MismatchError, TimeoutError
from troupe._torch_errors import REWORDED, reword
from troupe._torch_tensors import Step, as_bytes, describe, write_back

_NO_TIMEOUT = datetime.timedelta(0)


class Work(torch.distributed.Work):
    """Once the requests have ended, `steps` bring the results into `tensors`."""

    call = ""  # PyTorch's name for it.
    seconds: float | None = None  # The time-out of a wait that gives none.

    def __init__(
        self,
        requests: Sequence[Request[Any]],
        tensors: Sequence[Tensor] = (),
        steps: Sequence[Step] = (),
    ) -> None:
        super().__init__()
        self.tensors = tensors
        self._requests = requests
        self._steps = steps
        self._lock = threading.Lock()
        self._future: torch.futures.Future[list[Tensor]] | None = None

    def wait(self, timeout: datetime.timedelta | None = _NO_TIMEOUT) -> bool:
        self._finish(timeout.total_seconds() if timeout else self.seconds)
        return True

    def is_completed(self) -> bool:
        if not self._has_ended():
            return False
        with contextlib.suppress(Exception):  # It is for `wait` to raise.
            self._finish(None)
        return True

    def result(self) -> list[Tensor]:
        self.wait()
        return list(self.tensors)

    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        with self._lock:
            if self._future is not None:
                return self._future
            devices = {tensor.device for tensor in self.tensors if tensor.is_cuda}
            start: torch.futures.Future[None] = torch.futures.Future(devices=list(devices))
            # Only an error raised in a callback is one to PyTorch's C++ too.
            future = self._future = start.then(lambda _start: self.result())
        if self._has_ended():
            start.set_result(None)
        else:
            _torch_threads.run(lambda: start.set_result(None))
        return future

    def _has_ended(self) -> bool:
        return all(request.done() for request in self._requests)

    def _await_requests(self, seconds: float | None) -> None:
        for request in self._requests:
            request.wait(seconds)

    def _finish(self, seconds: float | None) -> None:
        try:
            self._await_requests(seconds)
            if self._steps:
                # The tensors may be parameters, or have been made in inference mode.
                with self._lock, torch.inference_mode():
                    while self._steps:
                        self._steps[0]()
                        self._steps = self._steps[1:]
        except REWORDED as error:
            reword(error, self.call)
            raise


class Collective(Work):
    """It is `Pending` until it has been waited for, or has succeeded."""

    _first_poll: float | None = None

    def begin(self, pending: "Pending", is_async: bool) -> None:
        pending.add(self)
        self._pending = pending
        if is_async and self._steps:  # They must be taken even if nobody waits.
            _torch_threads.run(self._finish_unasked)

    def wait(self, timeout: datetime.timedelta | None = _NO_TIMEOUT) -> bool:
        try:
            self._finish(timeout.total_seconds() if timeout else self.seconds)
        finally:
            self._pending.discard(self)
        return True

    def is_completed(self) -> bool:
        """Polling is waiting too, and so times out."""
        if self._first_poll is None:
            self._first_poll = time.monotonic()
        elif self.seconds is not None and time.monotonic() > self._first_poll + self.seconds:
            with contextlib.suppress(Exception):
                self._finish(0)
        return super().is_completed()

    def _has_succeeded(self) -> bool:
        return self._has_ended() and self._finish_unasked()

    def _finish_unasked(self) -> bool:
        try:
            self._finish(None)
        except Exception:  # It is for `wait` to raise.
            return False
        return True


class Pending:
    """A group's collectives that may not have finished, oldest first. Any thread may use it."""

    def __init__(self) -> None:
        self._works: dict[Collective, None] = {}
        self._lock = threading.Lock()

    def add(self, work: Collective) -> None:
        while (oldest := self._oldest()) is not None and oldest._has_succeeded():
            self.discard(oldest)
        with self._lock:
            self._works[work] = None

    def discard(self, work: Collective) -> None:
        with self._lock:
            self._works.pop(work, None)

    def all(self) -> list[Collective]:
        with self._lock:
            return list(self._works)

    def _oldest(self) -> Collective | None:
        with self._lock:
            return next(iter(self._works), None)


class Barrier(Collective):
    """As in gloo, it ends only once this rank's earlier collectives have."""

    def __init__(self, request: Request[None], earlier: list[Collective]) -> None:
        super().__init__([request])
        self._earlier = [work for work in earlier if not isinstance(work, Barrier)]

    def _has_ended(self) -> bool:
        return super()._has_ended() and all(work._has_ended() for work in self._earlier)

    def _finish(self, seconds: float | None) -> None:
        super()._finish(seconds)
        for work in self._earlier:
            work.wait()
        self._earlier = []


class Receive(Work):
    """As in gloo, a message is bytes, and fills the start of a tensor that has room for more."""

    def __init__(self, request: Request[Any], flat: Tensor, tensor: Tensor) -> None:
        super().__init__([request], [tensor], write_back(flat, tensor))
        self._flat = flat
        self._is_placed = False

    def wait(self, timeout: datetime.timedelta | None = _NO_TIMEOUT) -> bool:
        try:
            return super().wait(timeout)
        except TimeoutError:
            if timeout:  # The caller may wait again.
                raise
        self._requests[0].cancel()  # Else it would take the message that a later call wants.
        try:
            self._finish(self.seconds)  # A message that has begun to arrive is not lost.
        except Error as error:
            if type(error) is not Error:
                raise
            text = f"{self.call}: it timed out after {self.seconds:g} s, with no message taken"
            raise TimeoutError(text) from None
        return True

    def source_rank(self) -> int:
        return self._requests[0].source

    _source_rank = source_rank

    def _await_requests(self, seconds: float | None) -> None:
        try:
            self._requests[0].wait(seconds)
        except MismatchError as error:
            if error.received is None:
                raise
            self._place(error.received)

    def _place(self, message: Tensor) -> None:
        if message.nbytes > self._flat.nbytes:
            error = MismatchError(
                f"rank {self.source_rank()} sent {describe(message)}, but the tensor has room for "
                f"only {describe(self._flat)}; the message is this error's `received`"
            )
            error.received = message
            raise error from None
        with self._lock, torch.inference_mode():
            if not self._is_placed:
                as_bytes(self._flat)[: message.nbytes].copy_(as_bytes(message))
                self._is_placed = True
