"""The completion thread, which serves the requests that no thread is waiting for.

Transfers advance in the library's own thread, which never takes the GIL. This one does what needs
Python: it makes the arrays that messages arrive in, wakes event loops, and lets go of buffers.
"""

import contextlib
import select
import threading
import time
from typing import TypeVar

from troupe import _core

Result = TypeVar("Result")

_SECONDS_BETWEEN_ROUNDS = 0.5


def start() -> None:
    threading.Thread(target=_serve, name="troupe-completion", daemon=True).start()


def _serve() -> None:
    doorbell = select.poll()
    doorbell.register(_core.completion_descriptor(), select.POLLIN)
    next_round = 0.0
    while True:
        is_overdue = time.monotonic() >= next_round
        if is_overdue:
            next_round = time.monotonic() + _SECONDS_BETWEEN_ROUNDS
        is_any_awaited = _core.complete_all(is_overdue)
        doorbell.poll(1000 * _SECONDS_BETWEEN_ROUNDS if is_any_awaited else None)


async def finish(request: "_core.Request[Result]") -> Result:
    """What `await request` does."""
    if request.done():
        return request.wait()
    import asyncio  # It takes longer to import than all of Troupe.

    loop = asyncio.get_running_loop()
    has_ended = asyncio.Event()

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(has_ended.set)

    request._when_done(wake)
    seconds = request._seconds_left()
    alarm = None if seconds is None else loop.call_later(seconds, has_ended.set)
    try:
        await has_ended.wait()
    except asyncio.CancelledError:
        request.cancel()
        raise
    finally:
        if alarm is not None:
            alarm.cancel()
    return request.wait()  # It has ended, or its time is up.
