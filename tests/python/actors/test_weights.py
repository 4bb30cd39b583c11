"""The weight store, with NumPy. The even actors are on one node, and the odd ones on another."""

import contextlib
import gc
import itertools
import math
import os
import random
import resource
import threading
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import ray

import troupe
import troupe.ray
from troupe._arrays import numpy_dtype
from troupe.ray._rpc import Address, Connection
from troupe.ray._weights.versions import LONGEST_SILENCE, Snapshot, Versions


def on(actor, function, *arguments, **options):
    call = actor.__ray_call__.remote(lambda _self: function(*arguments, **options))
    return ray.get(call, timeout=60)


@pytest.fixture
def store(veterans):
    with troupe.ray.weight_store(veterans[:2]) as made:
        yield made


@pytest.fixture
def publish(store, veterans):
    """Each trainer has a half of the rows."""

    def publish(version, trainers=(0, 1)):
        for index in trainers:
            half = troupe.Shard(np.full((2, 3), float(version)), (2 * index, 0), (4, 3))
            on(veterans[index], store.publish, {"w": half, "b": np.full(2, version)}, version)

    return publish


def random_blocks(rng, shape):
    cuts = [sorted({0, n, *rng.choices(range(n + 1), k=rng.randrange(3))}) for n in shape]
    spans = [[slice(*ends) for ends in itertools.pairwise(each)] for each in cuts]
    return list(itertools.product(*spans))


def shard_of(whole, index, array=None):
    array = whole[(*index, ...)] if array is None else array
    return troupe.Shard(array, [part.start for part in index], whole.shape)


@pytest.mark.parametrize("seed", range(3))
def test_any_layout_reaches_any_other(store, veterans, seed):
    rng = random.Random(seed)
    shapes = [[rng.randint(1, 9) for _ in range(rng.randrange(4))] for _ in range(30)]
    wholes = {
        f"t{n}": np.asarray(np.random.default_rng(n).integers(0, 200, shape), rng.choice("Bhf"))
        for n, shape in enumerate([*shapes, (0, 2), (1100, 700)])
    }
    states = [{}, {}]
    for name, whole in wholes.items():
        for index in random_blocks(rng, whole.shape) or [tuple(slice(0, n) for n in whole.shape)]:
            for trainer in rng.choice([[0], [1], [0, 1]]):
                states[trainer].setdefault(name, []).append(shard_of(whole, index))
    for trainer, state in zip(veterans, states, strict=False):
        on(trainer, store.publish, state, 7)
    wanted = {
        name: (rng.choice(blocks), rng.choice([whole.dtype, np.float64, ml_dtypes.bfloat16]))
        for name, whole in wholes.items()
        if (blocks := random_blocks(rng, whole.shape))
    }

    def pull(relay):
        from troupe.ray._weights import plan

        into = {}
        for name, (index, dtype) in wanted.items():
            shape = [part.stop - part.start for part in index]
            array = np.zeros(shape[::-1], dtype).T
            into[name] = troupe.Shard(array, [part.start for part in index], wholes[name].shape)
        usual, plan.CHUNK_BYTES = plan.CHUNK_BYTES, 100_000
        try:
            assert store.pull(into, at_least=7, relay=relay) == 7
        finally:
            plan.CHUNK_BYTES = usual
        return {name: shard.array for name, shard in into.items()}

    # The last two read a relay on their node, and their own copy.
    for reader, relay in (2, False), (3, True), (1, True), (3, True):
        for name, array in on(veterans[reader], pull, relay).items():
            np.testing.assert_array_equal(array, wholes[name][wanted[name][0]].astype(array.dtype))


def test_a_version_is_whole_and_as_it_was_published(store, publish, veterans):
    def publish_and_change():
        half = np.full((2, 3), 2.0)
        store.publish({"w": troupe.Shard(half, (0, 0), (4, 3)), "b": np.full(2, 2)}, 2)
        half[...] = -1

    into = {"w": np.zeros((4, 3))}
    publish(1)
    on(veterans[0], publish_and_change)
    assert (store.pull(into), set(into["w"].flat)) == (1, {1})
    message = r"version 2: trainer 0 has last published version 2; trainer 1 has last.* 1\. Nothing"
    with pytest.raises(troupe.TimeoutError, match=message):
        store.pull(into, at_least=2, timeout=0.05)
    threading.Timer(0.05, publish, [2, [1]]).start()
    assert (store.pull(into, at_least=2), set(into["w"].flat)) == (2, {2})
    assert (store.pull(into, version=1), set(into["w"].flat)) == (1, {1})
    publish(3)
    with pytest.raises(troupe.MismatchError, match="do not have version 1"):
        store.pull(into, version=1)
    copy = troupe.ray.WeightStore(store.address)
    assert {name: set(x.flat) for name, x in copy.items(3, kind="numpy")} == {"b": {3}, "w": {3}}


def test_pulls_amid_publishing_with_bounded_memory(store, veterans):
    def snapshot_count():
        gc.collect()
        links = set()
        for path in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(OSError):
                if "troupe-weights" in os.readlink(path):
                    links.add(path.stat().st_ino)
        return len(links)

    def train(_self, index):
        most = 0
        for version in range(1, 151):
            halves = {
                n: troupe.Shard(np.full(50_000, version), (50_000 * index,), (100_000,))
                for n in "abcd"
            }
            store.publish(halves, version)
            most = max(most, len(troupe.ray._weights.participant._participants[key].snapshots))
        return most

    def read(_self):
        into, version = {n: np.zeros(100_000) for n in "abcd"}, 0
        while version < 150:
            version = store.pull(into, at_least=version + 1, timeout=50)
            assert all((array == version).all() for array in into.values())

    key = store._address
    readers = [actor.__ray_call__.remote(read) for actor in veterans[2:]]
    trainers = [actor.__ray_call__.remote(train, n) for n, actor in enumerate(veterans[:2])]
    assert max(ray.get(trainers, timeout=60)) <= 5
    ray.get(readers, timeout=60)
    store.close()
    deadline = time.monotonic() + 20
    while counts := [count for actor in veterans if (count := on(actor, snapshot_count))]:
        assert time.monotonic() < deadline, counts
        time.sleep(0.05)
    with pytest.raises(troupe.Error, match="pull: the store has been closed"):
        store.pull({})


def test_a_trainers_traffic_does_not_grow_with_its_readers(veterans):
    def count_bytes():
        from troupe.ray._pairs import Pair

        def start_send(pair, x):
            Pair.sent += sum(part.nbytes for part in x)
            Pair.usual(pair, x)

        Pair.sent, Pair.usual, Pair.start_send = 0, Pair.start_send, start_send

    def stop_counting():
        from troupe.ray._pairs import Pair

        Pair.start_send = Pair.usual
        return Pair.sent

    def pull_on_a_node_of_its_own(_self, version):
        from troupe.ray import _rpc

        usual, _rpc.own_node = _rpc.own_node, lambda: str(os.getpid())
        try:
            store.pull(into := {"w": np.zeros(5_000_000, "f")}, version)
        finally:
            _rpc.own_node = usual
        return bool((into["w"] == np.arange(5_000_000) + version).all())

    trainer, *readers = veterans
    with troupe.ray.weight_store([trainer]) as store:
        on(trainer, count_bytes)
        for version, groups in (1, [readers]), (2, [[each] for each in readers]):
            on(trainer, lambda v: store.publish({"w": np.arange(5e6, dtype="f") + v}, v), version)
            for group in groups:
                calls = [
                    each.__ray_call__.remote(pull_on_a_node_of_its_own, version) for each in group
                ]
                assert all(ray.get(calls, timeout=60))
        assert on(trainer, stop_counting) == 2 * 20_000_000


def test_a_relay_whose_source_fails_never_reads_from_one_behind_it(store, publish):
    def join(port):
        connection = closing.enter_context(
            contextlib.closing(Connection.open(store._address, math.inf))
        )
        connection.call("join", math.inf, address := Address("", port, f"node {port}", ""))
        connection.call("pin", math.inf, None, False, "", 0)
        return lambda stamp, *failed: connection.call(
            "find_source", math.inf, "segment", [0], failed, address, stamp
        )[1]

    publish(1)
    with contextlib.ExitStack() as closing:
        a, b, c = map(join, range(3))
        original = a("a1")
        assert (b("b1"), c("c1")) == ("a1", "b1")
        assert b("b2", "a1") == original
        assert c("c2", "b1") == "b2"
        assert a("a2") == original


def test_a_reader_that_runs_out_of_descriptors_does_not_blame_a_trainer(store, publish, veterans):
    def pull_with_few_to_spare(count):
        store.pull({})
        limits, taken = resource.getrlimit(resource.RLIMIT_NOFILE), []
        highest = max(map(int, os.listdir("/proc/self/fd")))
        resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 10, limits[1]))
        try:
            with contextlib.suppress(OSError):
                while True:
                    taken.append(os.open(os.devnull, os.O_RDONLY))
            for _ in range(count):
                os.close(taken.pop())
            store.pull({"w": troupe.Shard(np.zeros((2, 3)), (0, 0), (4, 3))}, relay=False)
        except troupe.Error as error:
            return str(error)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            for descriptor in taken:
                os.close(descriptor)

    publish(1)
    # Other threads may close descriptors meanwhile, and then the pull succeeds.
    for text in filter(None, [on(veterans[0], pull_with_few_to_spare, n) for n in (1, 2, 3)]):
        assert text.endswith("Too many open files. Nothing has been written")


def test_a_dtype_that_numpy_lacks_keeps_its_name(veterans):
    packed = np.arange(6, dtype=np.uint8).view(numpy_dtype("float4_e2m1fn_x2"))
    with troupe.ray.weight_store(veterans[:1]) as store:
        on(veterans[0], store.publish, {"w": packed}, 1)
        got = dict(store.items(1, kind="numpy"))["w"]
    assert (got.dtype, got.tobytes()) == (packed.dtype, packed.tobytes())


def test_what_does_not_fit_is_listed_before_anything_is_written(store, publish, veterans):
    publish(1)
    into = {"b": np.zeros(2), "ww": np.zeros(1), "w": np.zeros((3, 4))}
    with pytest.raises(troupe.MismatchError) as raised:
        store.pull(into)
    assert str(raised.value).splitlines() == [
        "pull: into does not fit the trainers' version 1:",
        "  'w' has the shape (3, 4) here, but (4, 3) there",
        "  'ww' has not been published",
        "Nothing has been written",
    ]
    assert not into["b"].any()
    for bad, kind, message in [
        ({"w": np.zeros((4, 3), int)}, troupe.MismatchError, "'w' is int64 here, to which float64"),
        ({"b": np.broadcast_to(0, 2)}, TypeError, r"in into\['b'\], the array is read-only"),
        ({"a": {"b": "text"}}, TypeError, r"in into\['a.b'\], the value is 'text'"),
        ({"a.b": np.ones(1), "a": {"b": np.ones(1)}}, ValueError, "both named 'a.b'"),
        ([np.ones(1)], TypeError, "into is a list; pass a dict"),
    ]:
        with pytest.raises(kind, match=message):
            store.pull(bad)
    half = troupe.Shard(np.ones((2, 3)), (0, 0), (4, 3))
    for trainer in veterans[:2]:
        on(trainer, store.publish, {"w": half}, 2)
    with pytest.raises(troupe.MismatchError, match=r"'w' lacks 6 items of \[0:4, 0:3\]"):
        store.pull({"w": np.zeros((4, 3))})


def test_a_bad_publish_reaches_waiting_readers_and_loses_nothing(store, publish, veterans):
    into = {"w": np.zeros((4, 3))}
    publish(1)
    publish(2, [0])
    for state, kind, message in [
        ({"w": np.ones((2, 3))}, troupe.MismatchError, r"\(4, 3\) in trainer 0, but .* \(2, 3\)"),
        ({"w": np.ones((4, 3))}, troupe.MismatchError, r"\[0:2, 0:3\] in trainer 0 and .* overlap"),
        ({"w": np.array(["a"])}, TypeError, r"in state\['w'\], the dtype is <U1"),
    ]:
        with pytest.raises(kind, match=message):
            on(veterans[1], store.publish, state, 2)
        with pytest.raises(troupe.MismatchError, match=message):
            store.pull(into, at_least=2)
        assert store.pull(into) == 1
    publish(2, [1])
    assert store.pull(into, at_least=2) == 2
    with pytest.raises(ValueError, match="publish: version is 2, but must be more than 2"):
        publish(2)
    with pytest.raises(troupe.Error, match="not one of the store's trainers"):
        on(veterans[2], store.publish, {}, 3)
    with pytest.raises(troupe.Error, match="closed where it was made"):
        on(veterans[2], store.close)
    assert store._address.secret not in repr(store)


@pytest.mark.parametrize("seed", range(20))
def test_versions_are_bounded_and_completed_however_trainers_drift(seed):
    rng, versions = random.Random(seed), Versions(3)
    numbers, held, pins = [0, 0, 0], [set(), set(), set()], {}
    paces = [rng.uniform(1, 3) for _ in range(3)]
    for now in range(600):
        (trainer,) = rng.choices(range(3), paces)
        numbers[trainer] += 1
        kept = versions.begin(trainer, numbers[trainer])
        assert len(kept) <= 4
        assert held[trainer] >= set(kept)
        held[trainer] = {*kept, stamp := f"{trainer}/{numbers[trainer]}"}
        if version := versions.commit(trainer, numbers[trainer], Snapshot(stamp, None)):
            version.catalog = "whole"
        for version in versions.complete():
            assert all(each.stamp in held[n] for n, each in version.snapshots.items())
        assert all(versions.holds(each) for reader, each in pins.items() if reader in each.pins)
        if (reader := rng.randrange(40)) in pins:
            pins.pop(reader).pins.pop(reader, None)
        elif (complete := versions.complete()) and versions.pin(complete[-1], reader, now / 100):
            pins[reader] = complete[-1]
    assert versions.complete()[-1].number >= min(numbers) / 4


def test_a_silent_readers_pin_gives_way():
    versions = Versions(1)
    for number in 1, 2, 3:
        versions.begin(0, number)
        (version := versions.commit(0, number, Snapshot(str(number), None))).catalog = "whole"
        assert versions.pin(version, number, now=number) == (number < 3)
    assert versions.pin(version, 3, now=1 + LONGEST_SILENCE)
    assert versions.begin(0, 4) == ["2", "3"]
