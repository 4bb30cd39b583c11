"""Troupe on Dask: worlds of workers that are already running.

The client collects a card from each and hands the list to all, so nothing listens for a rendezvous.
"""

try:
    import distributed
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "troupe.dask needs Dask's distributed; install it with `pip install 'troupe-mpi[dask]'`",
        name=error.name,
    ) from error

import asyncio
import math
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from troupe import _core, _dask_worker
from troupe._cards import hand_round
from troupe._errors import Error, TimeoutError, peer_lost
from troupe._timeouts import check_join_timeout
from troupe._worlds import DEFAULT

__all__ = ["World", "form_world"]

_TIME_TO_ANSWER = 2.0  # For a worker whose event loop is free.


class World:
    """The client's handle on a world of workers, as returned by `form_world`.

    Attributes:
        workers: The members' addresses, in the order of their ranks.
        name: What their tasks pass to `troupe.world`.
    """

    def __init__(self, client: distributed.Client, workers: list[str], name: str) -> None:
        self.workers = workers
        self.name = name
        self._client: Any = client
        self._token = uuid.uuid4().hex
        self._cards: list[str] = []
        self._is_closed = False

    @property
    def size(self) -> int:
        """The number of ranks."""
        return len(self.workers)

    def close(self, timeout: float = 10) -> None:
        """Frees the world's name and connections in every member that is still alive.

        A member leaves even while it is running a task, whose calls on the world then fail.

        Args:
            timeout: Seconds that the members wait for one whose event loop is blocked.

        Raises:
            ValueError: `timeout` is negative.
        """
        check_join_timeout("close", timeout)
        if not self._is_closed and self._client.status == "running":
            self._is_closed = True
            self._call_living(timeout + _TIME_TO_ANSWER, _dask_worker.leave, self._token, timeout)

    def status(self) -> str:
        """Reports what each rank is waiting for, even while its tasks are blocked.

        Returns:
            The report, which is also printed to standard error.
        """
        # Only a process on a member's host can ask it, so each asks all that it can reach.
        cards = dict(enumerate(self._cards))
        answers = _core.ask_members(cards)
        if others := {rank: card for rank, card in cards.items() if rank not in answers}:
            for found in self._call_living(_TIME_TO_ANSWER, _dask_worker.ask, others).values():
                answers |= {} if isinstance(found, BaseException) else dict(found)
        report = _core.report_status(self.size, answers)
        print(f"troupe: {report}", file=sys.stderr, flush=True)
        return report

    def __enter__(self) -> "World":
        """Begins a `with` block whose end calls `close`.

        Returns:
            This world.
        """
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<troupe.dask.World {self.name!r} of {self.size} workers>"

    def _form(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout

        def ask_all(step: Callable[..., Any], argument: Any) -> list[Any]:
            seconds = deadline - time.monotonic()
            answers = self._call(self.workers, seconds, step, self._token, argument)
            for rank, worker in enumerate(self.workers):
                self._check_answer(rank, answers.get(worker))
            if late := [rank for rank, each in enumerate(self.workers) if each not in answers]:
                raise TimeoutError(
                    f"form_world: {', '.join(map(self._describe, late))} did not join "
                    f"{self.name!r} within {timeout:g} s. A worker cannot while its event loop is "
                    "blocked, as by client.run or by a task that holds the GIL"
                )
            return [answers[worker] for worker in self.workers]

        self._cards = ask_all(_dask_worker.begin, self.name)
        hand_round(
            self._cards, lambda cards: ask_all(_dask_worker.join, cards), "form_world", "workers"
        )

    def _check_answer(self, rank: int, answer: Any) -> None:
        if isinstance(answer, OSError) and not isinstance(answer, Error):
            text = f"form_world: {self._describe(rank)} has died, or cannot be reached; replace it"
            raise peer_lost(text, rank) from answer
        if isinstance(answer, BaseException):
            kind = type(answer) if type(answer) in (ValueError, TimeoutError) else Error
            raise kind(f"form_world: in {self._describe(rank)}, {answer}") from answer

    def _describe(self, rank: int) -> str:
        return f"rank {rank} ({self.workers[rank]})"

    def _call_living(self, seconds: float, *call: Any) -> dict[str, Any]:
        """The scheduler would try for a long time to reach a worker that has gone."""
        living = self._client.nthreads()
        return self._call([each for each in self.workers if each in living], seconds, *call)

    def _call(self, workers: list[str], seconds: float, *call: Any) -> dict[str, Any]:
        """Returns the result or the exception of each worker that has answered in time."""

        async def call_in(worker: str) -> Any:
            run = self._client.run(_dask_worker.answer, *call, workers=[worker], on_error="return")
            return (await run)[worker]

        async def call_all() -> dict[str, Any]:
            tasks = {worker: asyncio.create_task(call_in(worker)) for worker in workers}
            limit = None if math.isinf(seconds) else max(seconds, 0)
            done, late = await asyncio.wait(tasks.values(), timeout=limit)
            for task in late:
                task.cancel()
            return {worker: task.result() for worker, task in tasks.items() if task in done}

        return dict(self._client.sync(call_all)) if workers else {}


def form_world(
    client: distributed.Client,
    name: str = DEFAULT,
    timeout: float = 60,
    *,
    workers: Iterable[str] | None = None,
) -> World:
    """Makes a Dask cluster's workers the ranks of a new world.

    Args:
        client: A client of the cluster, which must not be asynchronous.
        name: What the workers' tasks pass to `troupe.world` to get the communicator.
        timeout: Seconds that the workers have to join.
        workers: The members' addresses, in the order of their ranks. With None, all workers that
            the cluster has now, in the order of their addresses.

    Returns:
        A handle that lists the members, and with which to close the world.

    Raises:
        ValueError: There are no workers, or one is unknown, is listed twice, shares its process
            with another, or is in a world of that name.
        troupe.TimeoutError: A worker's event loop was still blocked after `timeout`.
        troupe.PeerLostError: A worker has died.
        troupe.Error: A worker has initialised MPI too early, or has initialised another MPI.
    """
    if not isinstance(client, distributed.Client):
        raise TypeError(f"form_world: client is {client!r}, but must be a distributed.Client")
    if client.asynchronous:
        raise ValueError("form_world: the client is asynchronous; make one that is not")
    if not isinstance(name, str):
        raise TypeError(f"form_world: name is {name!r}, but must be a string")
    check_join_timeout("form_world", timeout)
    world = World(client, _checked_workers(client, workers), name)
    try:
        world._form(timeout)
    except BaseException:
        world.close(0)
        raise
    return world


def _checked_workers(client: Any, workers: Iterable[str] | None) -> list[str]:
    if isinstance(workers, str) or not isinstance(workers, Iterable | None):
        raise TypeError(f"form_world: workers is {workers!r}, but must be a list of addresses")
    living = client.nthreads()
    members = sorted(living) if workers is None else list(workers)
    if not members:
        raise ValueError(
            "form_world: there are no workers, but a world needs at least one; "
            "client.wait_for_workers waits for them to start"
        )
    first_places: dict[str, int] = {}
    for place, worker in enumerate(members):
        if not isinstance(worker, str) or worker not in living:
            raise ValueError(
                f"form_world: workers[{place}] is {worker!r}, but must be the address of one of "
                "the cluster's workers, as client.nthreads() lists them"
            )
        if (first := first_places.setdefault(worker, place)) != place:
            raise ValueError(f"form_world: workers[{first}] and workers[{place}] are the same")
    return members
