"""The threads that finish work in the background.

A job never queues behind another, since a future's callbacks may wait for other work. A thread
that has been idle for a while ends, since a deadlock is reported only where no other thread runs.
"""

import atexit
import queue
import threading
from collections.abc import Callable

_IDLE_SECONDS = 1.0
_TIME_TO_END = 1.0

_jobs: "queue.SimpleQueue[Callable[[], object] | None]" = queue.SimpleQueue()
_idle = threading.Semaphore(0)  # Counts the waiting threads that no job has claimed.
_threads: set[threading.Thread] = set()


def run(job: Callable[[], object]) -> None:
    if not _idle.acquire(blocking=False):
        thread = threading.Thread(target=_serve, name="troupe-future", daemon=True)
        thread.start()
        _threads.add(thread)
    _jobs.put(job)


def _serve() -> None:
    while True:
        try:
            job = _jobs.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            if _idle.acquire(blocking=False):
                break
            continue
        if job is None:
            break
        job()
        del job  # With its tensors.
        _idle.release()
    _threads.discard(threading.current_thread())


@atexit.register
def _end_all() -> None:
    """A thread that is still inside PyTorch when Python ends would abort the process."""
    while _idle.acquire(blocking=False):
        pass
    threads = list(_threads)
    for _ in threads:
        _jobs.put(None)
    for thread in threads:
        thread.join(_TIME_TO_END)
