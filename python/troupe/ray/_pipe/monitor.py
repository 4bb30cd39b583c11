"""A lock under which both threads and coroutines can wait for a change."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


class Monitor:
    """Each wait repeats `attempt` under the lock until that gives something true.

    It returns what the last attempt gave, which is false if time has run out.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._changed = threading.Condition(self.lock)
        self._sleepers: list[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = []

    def notify_all(self) -> None:
        """Wakes all waiters. The caller holds the lock."""
        self._changed.notify_all()
        while self._sleepers:
            loop, has_changed = self._sleepers.pop(0)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(has_changed.set)

    def call_later(self, seconds: float, function: Callable[[], None]) -> threading.Timer:
        """Calls the function after a delay, in a new thread and with the lock held."""

        def call() -> None:
            with self.lock:
                function()

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), call)
        timer.daemon = True
        timer.start()
        return timer

    def wait(self, attempt: Callable[[], Result], timeout: float | None) -> Result:
        with self.lock:
            limit = None if timeout is None else min(timeout, threading.TIMEOUT_MAX)
            return self._changed.wait_for(attempt, limit)

    async def wait_async(self, attempt: Callable[[], Result], timeout: float | None) -> Result:
        """If it is cancelled, no attempt has succeeded."""
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            with self.lock:
                left = None if deadline is None else deadline - time.monotonic()
                if (result := attempt()) or (left is not None and left <= 0):
                    return result
                has_changed = asyncio.Event()
                self._sleepers.append((loop, has_changed))
            alarm = None if left is None else loop.call_later(left, has_changed.set)
            try:
                await has_changed.wait()
            finally:
                if alarm is not None:
                    alarm.cancel()
                with self.lock, contextlib.suppress(ValueError):
                    self._sleepers.remove((loop, has_changed))
