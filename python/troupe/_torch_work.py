"""Troupe's requests, as the `Work` that torch.distributed expects."""

import atexit
import contextlib
import datetime
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed

from troupe._core import Request

_TIME_TO_END = 1.0
_NO_TIMEOUT = datetime.timedelta(0)

_finishers: set[threading.Thread] = set()


@atexit.register
def _await_finishers() -> None:
    """A thread that is still inside PyTorch when Python ends would abort the process."""
    for finisher in list(_finishers):
        finisher.join(_TIME_TO_END)


class Work(torch.distributed.Work):
    """Once the requests have ended, `last_step` brings the results into `tensors`."""

    def __init__(
        self,
        requests: Sequence[Request[Any]],
        tensors: Sequence[torch.Tensor] = (),
        last_step: Callable[[], object] | None = None,
    ) -> None:
        super().__init__()
        self._requests = requests
        self._tensors = list(tensors)
        self._last_step = last_step
        self._lock = threading.Lock()
        self._future: torch.futures.Future[list[torch.Tensor]] | None = None

    def wait(self, timeout: datetime.timedelta | None = _NO_TIMEOUT) -> bool:
        for request in self._requests:
            request.wait(timeout.total_seconds() if timeout else None)
        with self._lock:
            if self._last_step is not None:
                # The tensors may be parameters, or have been made in inference mode.
                with torch.inference_mode():
                    self._last_step()
                self._last_step = None
        return True

    def is_completed(self) -> bool:
        if not all(request.done() for request in self._requests):
            return False
        with contextlib.suppress(Exception):  # It is for `wait` to raise.
            self.wait()
        return True

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._tensors

    def source_rank(self) -> int:
        return self._requests[0].source

    _source_rank = source_rank

    def get_future(self) -> "torch.futures.Future[list[torch.Tensor]]":
        """Each has a thread, since its callbacks may wait for other work."""
        with self._lock:
            if self._future is None:
                devices = {tensor.device for tensor in self._tensors if tensor.is_cuda}
                start: torch.futures.Future[None] = torch.futures.Future(devices=list(devices))
                # Only an error raised in a callback is one to PyTorch's C++ too.
                self._future = start.then(lambda _start: self.result())
                finisher = threading.Thread(
                    target=_finish, args=[start], name="troupe-future", daemon=True
                )
                finisher.start()
            return self._future


def _finish(start: "torch.futures.Future[None]") -> None:
    _finishers.add(threading.current_thread())
    try:
        start.set_result(None)
    finally:
        _finishers.discard(threading.current_thread())
