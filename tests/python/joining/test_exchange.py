"""The exchange through a store, with threads as members."""

import json
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import troupe
from troupe._exchange import Meeting, exchange
from troupe._stores import open_store


class Waiting:
    """It cannot delete, and its `get` waits for the key."""

    def __init__(self):
        self.values, self.changed = {}, threading.Condition()

    def set(self, key, value):
        with self.changed:
            self.values[key] = value.encode()
            self.changed.notify_all()

    def get(self, key):
        with self.changed:
            assert self.changed.wait_for(lambda: key in self.values, 20)
            return self.values[key]


class Raising:
    def __init__(self):
        self.values = {}
        self.set, self.get = self.values.__setitem__, self.values.__getitem__
        self.delete = self.values.__delitem__


class Dying:
    """The store as a process sees it that dies after so many operations, and so clears nothing."""

    def __init__(self, store, operations):
        self.store, self.operations = store, operations

    def __getattr__(self, name):
        self.operations -= 1
        if self.operations < 0:
            raise SystemExit
        return getattr(self.store, name)


@pytest.fixture(params=["folder", "mapping", "waiting", "raising"])
def given(request, tmp_path):
    kinds = {"folder": tmp_path, "mapping": {}, "waiting": Waiting(), "raising": Raising()}
    return kinds[request.param]


@pytest.fixture
def store(given):
    return open_store("test", given)


@pytest.fixture
def start():
    with ThreadPoolExecutor(12) as pool:

        def start(store, rank, size, value=None, timeout=20, delay=0):
            def take_part():
                time.sleep(delay)
                meeting = Meeting(store, "title", rank, size, timeout)
                return [entry["value"] for entry in exchange(meeting, "call", value=value)]

            return pool.submit(take_part)

        yield start


def left_in(given):
    if isinstance(given, os.PathLike):
        return os.listdir(given)
    values = given if isinstance(given, dict) else given.values
    return [key for key, value in values.items() if value]


def test_all_get_every_entry_and_nothing_is_left(given, store, start):
    for size in (1, 2, 5):
        calls = [start(store, rank, size, [size, rank]) for rank in reversed(range(size))]
        assert [call.result() for call in calls] == [[[size, r] for r in range(size)]] * size
        assert left_in(given) == []


def test_a_member_may_go_straight_on_to_the_next_exchange(store):
    def take_part(rank):
        meetings = [Meeting(store, "title", rank, 3, 20) for _ in range(20)]
        rounds = [exchange(each, "call", turn=turn) for turn, each in enumerate(meetings)]
        return [{entry["turn"] for entry in entries} for entries in rounds]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(take_part, range(3))) == [[{turn} for turn in range(20)]] * 3


@pytest.mark.parametrize("seed", range(5))
def test_what_killed_runs_have_left_is_passed_over(store, start, seed):
    chance = random.Random(seed)
    old_size = chance.randint(2, 4)
    for rank in range(old_size):
        killed = start(Dying(store, chance.randint(2, 6)), rank, old_size + 1, "stale")
        assert isinstance(killed.exception(), SystemExit)
    calls = [start(store, rank, 3, rank, delay=chance.random() / 50) for rank in range(3)]
    assert [call.result() for call in calls] == [[0, 1, 2]] * 3


def test_a_member_that_has_died_or_given_up_can_be_replaced(store, start):
    leader = start(store, 0, 4, 0)
    assert isinstance(start(store, 1, 4, "gave up", 0.05).exception(), troupe.TimeoutError)
    assert isinstance(start(Dying(store, 20), 2, 4, "died").exception(), SystemExit)
    second = start(store, 2, 4, 2)
    token = None
    while not token or '"value": 2' not in str(store.get(f"troupe.{token}.2")):
        token = json.loads(store.get("call") or "{}").get("token")
        time.sleep(0.001)
    calls = [leader, second, start(store, 3, 4, 3), start(store, 1, 4, 1, delay=0.05)]
    assert [call.result() for call in calls] == [[0, 1, 2, 3]] * 4


@pytest.mark.slow
@pytest.mark.parametrize("impatient", [0, 1])
def test_absent_ranks_are_named(start, impatient):
    store = open_store("test", {})
    calls = [start(store, rank, 4, timeout=1 + (rank != impatient) / 5) for rank in (0, 1)]
    for call in calls:
        with pytest.raises(troupe.TimeoutError, match="title: ranks 2, 3 did not join within 1"):
            call.result()


def test_a_leader_that_has_died_is_named_and_not_those_that_it_awaited(start):
    store = open_store("test", shared := {})

    def die_once_heard(awaited):
        if awaited == [1] or follower.done():
            store.delete = lambda _key: None  # It clears nothing.
            raise SystemExit

    follower = start(open_store("test", shared), 2, 3, timeout=0.3)
    with pytest.raises(SystemExit):
        exchange(Meeting(store, "title", 0, 3, 20, die_once_heard), "call")
    with pytest.raises(troupe.TimeoutError, match="title: rank 0 did not join"):
        follower.result()


@pytest.mark.parametrize(("sizes", "odd"), [((2, 3, 3), 3), ((3, 2, 3), 2)])
def test_unequal_sizes_fail_all(store, start, sizes, odd):
    for call in [start(store, rank, size) for rank, size in enumerate(sizes)]:
        with pytest.raises(troupe.MismatchError, match=f"{sizes[0]} for rank 0, but {odd} for"):
            call.result()


@pytest.mark.parametrize("twice", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_a_rank_that_comes_twice_fails_all(start, twice):
    store = open_store("test", {})
    for call in [start(store, rank, 3) for rank in (0, 1, twice)]:
        with pytest.raises(troupe.MismatchError, match=f"two processes have come as rank {twice}"):
            call.result()


def test_a_store_that_fails_is_explained(start):
    broken = Raising()
    broken.set = lambda *_: 1 / 0
    with pytest.raises(troupe.Error, match="title: the store has failed: ZeroDivisionError"):
        start(open_store("test", broken), 0, 2).result()


def test_a_folder_is_private(tmp_path):
    store = open_store("test", folder := tmp_path / "new")
    store.set("key", "secret")
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    if os.geteuid() == 0:
        os.chown(folder / "key", 12345, -1)
        with pytest.raises(PermissionError, match="another user's"):
            store.get("key")
