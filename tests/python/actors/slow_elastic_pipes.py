"""Members of a busy pipe are killed at seeded moments, and rejoin once Ray has restarted them."""

import collections
import itertools
import os
import random
import signal
import sys
import threading
import time

import numpy as np
import pytest
import ray

import troupe.ray

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Actors cannot import it.

KEY_COUNT = 7


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def produce(pipe, routing, folder, name, seconds_to_live):
    if seconds_to_live is not None:
        threading.Timer(seconds_to_live, die).start()
    with pipe:
        for number in itertools.count():
            if (folder / "enough").exists() and seconds_to_live is None:
                return number
            array = np.full(30_000 if number % 5 == 0 else 1, number)
            pipe.put((name, number, array), number % KEY_COUNT if routing == "keyed" else None)


def consume(pipe, folder, name, seconds_to_live, items_to_live):
    """Each line is written before the next `get`, so a death loses at most one."""
    if seconds_to_live is not None:
        threading.Timer(seconds_to_live, die).start()
    with open(folder / f"{name}.log", "wb", buffering=0) as log:
        for count, (producer, number, array) in enumerate(pipe, 1):
            assert (array == number).all()
            log.write(b"%d %d\n" % (producer, number))
            if count == items_to_live:
                die()


@pytest.mark.parametrize(("routing", "seed"), [("any", 1), ("keyed", 2), ("broadcast", 3)])
def test_seeded_kills(veterans, hire, start, tmp_path, routing, seed):
    """One producer and two consumers keep dying, often during the `add` of another."""
    chance, names = random.Random(seed), itertools.count(1)
    deaths_left = int(os.environ.get("PIPE_DEATHS", 6))  # Set it for a longer run.
    mortal_producer, *mortal_consumers = hire(3, max_restarts=-1)
    pipe = troupe.ray.pipe(
        [veterans[0], mortal_producer],
        [veterans[1], *mortal_consumers],
        capacity=1 << 20,
        broadcast=routing == "broadcast",
        on_loss="continue",
        replacement_timeout=0,
    )
    sudden_deaths = 0

    def set_going(actor):
        nonlocal sudden_deaths
        name, seconds = next(names), chance.uniform(0, 0.5)
        if actor is mortal_producer:
            return start([actor], lambda: produce(pipe, routing, tmp_path, name, seconds))[0]
        is_sudden = routing == "keyed" or chance.random() < 0.5  # It may have no key of its own.
        sudden_deaths += is_sudden
        fate = (seconds, None) if is_sudden else (None, chance.randint(1, 50))
        return start([actor], lambda: consume(pipe, tmp_path, name, *fate))[0]

    steady = start(veterans[:1], lambda: produce(pipe, routing, tmp_path, 0, None))
    steady += start(veterans[1:2], lambda: consume(pipe, tmp_path, 0, None, None))
    living = {set_going(actor): actor for actor in [mortal_producer, *mortal_consumers]}
    while living:
        (call,), _ = ray.wait(list(living), timeout=60)
        with pytest.raises(ray.exceptions.RayActorError):
            ray.get(call)
        actor = living.pop(call)
        if (deaths_left := deaths_left - 1) >= 3:
            pipe.add(**{"producers" if actor is mortal_producer else "consumers": [actor]})
            living[set_going(actor)] = actor
    (tmp_path / "enough").touch()
    count, _ = ray.get(steady, timeout=60)

    logs = {
        int(path.stem): [tuple(map(int, line.split())) for line in path.read_text().splitlines()]
        for path in tmp_path.glob("*.log")
    }
    if routing == "broadcast":
        assert [number for name, number in logs[0] if name == 0] == list(range(count))
    else:
        everything = [item for log in logs.values() for item in log]
        assert len(everything) == len(set(everything))
        assert 0 <= count - sum(name == 0 for name, _ in everything) <= sudden_deaths
    for log in logs.values() if routing != "any" else []:
        sequences = collections.defaultdict(list)
        for name, number in log:
            sequences[name, number % KEY_COUNT].append(number)
        assert all(each == sorted(each) for each in sequences.values())


def test_adding_again_and_again_leaves_nothing(veterans, start, ask):
    def leftovers():
        names = [each.name for each in threading.enumerate()]
        return names.count("troupe-producer"), len(os.listdir("/proc/self/fd"))

    def rounds(count):
        for _ in range(count):
            pipe.add(consumers=veterans[2:])
            assert ask(veterans[2:], pipe.stop) == [[], []]
        deadline = time.monotonic() + 30
        while (left := ask(veterans[:1], leftovers)[0])[0] > 1 and time.monotonic() < deadline:
            time.sleep(0.05)
        return left

    pipe = troupe.ray.pipe(veterans[:1], veterans[1:2], on_loss="continue")
    calls = start(veterans[1:2], lambda: list(pipe))
    before, after = rounds(2), rounds(30)
    assert after[0] == 1
    assert after[1] <= before[1] + 2  # Ray may open a connection.
    ask(veterans[:1], pipe.close)
    assert ray.get(calls, timeout=60) == [[]]
