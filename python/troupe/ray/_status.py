"""Asking the members of a world what they are waiting for.

A blocked actor takes no Ray calls, so a task on each of their nodes asks over Troupe's own sockets.
"""

import contextlib

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from troupe import _core

_TIME_TO_ANSWER = 20.0  # Ray may have to start a worker first.


def _ask(cards: dict[int, str]) -> dict[int, bytes]:
    return _core.ask_members(cards)


def report_on(cards: list[str], nodes: list[str]) -> str:
    ask = ray.remote(_ask)
    calls = [
        ask.options(
            num_cpus=0,
            max_retries=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
        ).remote({rank: card for rank, card in enumerate(cards) if nodes[rank] == node})
        for node in set(nodes)
    ]
    answers: dict[int, bytes] = {}
    for call in ray.wait(calls, num_returns=len(calls), timeout=_TIME_TO_ANSWER)[0]:
        with contextlib.suppress(ray.exceptions.RayError):  # Its node has gone.
            answers |= ray.get(call)
    return _core.report_status(len(cards), answers)
