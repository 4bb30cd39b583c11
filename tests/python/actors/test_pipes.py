import asyncio
import collections
import functools
import os
import re
import resource
import sys
import threading
import time

import ml_dtypes
import numpy as np
import psutil
import pytest
import ray

import troupe
from troupe.ray import pipe as make_pipe

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Actors cannot import it.

Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture
def each(start):
    """Starts function(place) in each actor."""
    return lambda actors, function: [
        start([actor], functools.partial(function, place))[0] for place, actor in enumerate(actors)
    ]


def finish(calls):
    return ray.get(calls, timeout=60)


def put_all(pipe, items, **options):
    with pipe:
        for item in items:
            pipe.put(item, **options)


def test_each_item_reaches_one_consumer_as_it_was_when_put(veterans, each, start):
    def produce(place):
        large, small = np.zeros((200, 100)), np.zeros(3, np.int16)
        for number in range(300 * place, 300 * place + 300):
            large[:], small[:] = number, number
            pipe.put({"number": number, "arrays": [large.T, (small,)]})
        pipe.close()

    def consume():
        for item in pipe:
            large, (small,) = item["arrays"]
            assert large.shape == (100, 200)
            assert (large == item["number"]).all()
            assert (small == item["number"]).all()
            yield item["number"]

    pipe = make_pipe(veterans[:2], veterans[2:], capacity=1 << 20)
    first, second, *_ = finish(
        start(veterans[2:], lambda: list(consume())) + each(veterans[:2], produce)
    )
    assert sorted(first + second) == list(range(600))


def test_items_keep_their_types(veterans, ask):
    def arrays():
        kinds = ["bool", ">i4", "U3", "datetime64[s]", "i2,f4", "object", "g", ml_dtypes.bfloat16]
        kinds += [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, ml_dtypes.int4]
        shapes = [(), (0, 2), (3,), (5000,)]
        return [np.ones(shape, "i1").astype(kind) for kind in kinds for shape in shapes]

    def check():
        *got, masked, pair, nothing = pipe
        for array, due in zip(got, arrays(), strict=True):
            np.testing.assert_array_equal(array, due, strict=True)
            assert array.flags.writeable
        return masked.mask.tolist(), pair.right, nothing

    pipe = make_pipe(veterans[:1], veterans[1:2], broadcast=True)
    rest = [np.ma.array([1, 2], mask=[0, 1]), Pair(b"", np.float32(2)), None]
    ask(veterans[:1], lambda: put_all(pipe, arrays() + rest))
    assert ask(veterans[1:2], check) == [([False, True], 2, None)]


@pytest.mark.parametrize("capacity", [1000, 1 << 26], ids=["full", "never full"])
def test_a_slow_consumer_gets_fewer(veterans, each, start, capacity):
    pipe = make_pipe(veterans[:1], veterans[1:3], capacity=capacity)
    calls = each(veterans[1:3], lambda slow: len([time.sleep(0.1 * slow) for _ in pipe]))
    quick, slow, _ = finish(calls + start(veterans[:1], lambda: put_all(pipe, range(200))))
    assert quick + slow == 200
    assert 0 < slow < 50


def test_equal_keys_meet_in_each_producers_order(veterans, each, start):
    keys = [
        [1, "one", b"two", 2.5, (3, "x", None), -7, 1 << 70],
        [True, np.str_("one"), b"two", np.float32(2.5), (3.0, "x", None), np.array(-7), 2.0**70],
    ]

    def produce(place):
        with pipe:
            for number in range(210):
                padding = np.zeros(10_000 * (number % 2))
                pipe.put((place, number, padding), key=keys[place][number % 7])

    pipe = make_pipe(veterans[:2], veterans[1:])
    calls = each(veterans[:2], produce) + start(veterans[1:], lambda: [item[:2] for item in pipe])
    for consumer, got in enumerate(finish(calls)[2:]):
        due = [n for n in range(210) if pipe.consumer_of(keys[0][n % 7]) == consumer]
        assert due
        for producer in range(2):
            assert [number for place, number in got if place == producer] == due


def test_a_broadcast_reaches_all(veterans, each, start):
    pipe = make_pipe(veterans[:2], veterans[2:], broadcast=True, capacity=100_000)
    calls = start(veterans[2:], lambda: sorted(int(item[-1]) for item in pipe))
    calls += each(
        veterans[:2], lambda place: put_all(pipe, (np.full(4000, n) for n in range(place, 80, 2)))
    )
    assert finish(calls)[:2] == [list(range(80))] * 2


def test_capacity_is_in_bytes(veterans, ask):
    def fill(size):
        for count in range(1000):
            try:
                pipe.put(np.zeros(size, np.uint8), key=0, timeout=0.3)
            except troupe.TimeoutError:
                return count

    producer, consumer = veterans[:1], veterans[1:2]
    pipe = make_pipe(producer, consumer, capacity=1_010_000)
    assert ask(producer, lambda: fill(100_000)) == [10]
    assert ask(consumer, lambda: len(pipe.get())) == [100_000]
    ask(producer, lambda: pipe.put(np.zeros(100_000, np.uint8), timeout=20))
    assert ask(producer, lambda: fill(3_000_000)) == [0]
    ask(consumer, lambda: [pipe.get() for _ in range(10)])
    ask(producer, lambda: put_all(pipe, [np.zeros(3_000_000, np.uint8)]))
    assert ask(consumer, lambda: [len(item) for item in pipe]) == [[3_000_000]]


def test_items_travel_while_neither_side_is_in_a_call(veterans, ask):
    pipe = make_pipe(veterans[:1], veterans[1:2])
    ask(veterans[:1], lambda: pipe.put(np.ones(1 << 20)))
    time.sleep(1)
    assert ask(veterans[1:2], lambda: pipe.get(timeout=0).sum()) == [1 << 20]
    pipe.abort()


def test_actors_at_both_ends_shuffle_through_a_small_pipe(veterans, each):
    async def shuffle(place):
        async def produce():
            async with pipe:
                for number in range(place, 400, 4):
                    await pipe.put_async(np.full(3000, number), key=number // 100)

        async def consume():
            return sorted([int(item[0]) async for item in pipe])

        return (await asyncio.gather(produce(), consume()))[1]

    pipe = make_pipe(veterans, veterans, capacity=50_000)
    got = finish(each(veterans, lambda place: asyncio.run(shuffle(place))))
    assert got == np.arange(400).reshape(4, 100).tolist()


def test_closing_does_not_wait_for_reading_and_all_is_freed(veterans, ask):
    def leftovers():
        threads = [each.name for each in threading.enumerate()]
        own = threads.count("troupe-producer") + threads.count("troupe-consumer")
        return len(os.listdir("/proc/self/fd")), own

    def settled():
        deadline = time.monotonic() + 10
        while leftovers()[1] and time.monotonic() < deadline:
            time.sleep(0.01)
        return leftovers()

    def round_trip():
        pipe = make_pipe(veterans[:2], veterans[:2])
        got = ask(veterans[:2], lambda: put_all(pipe, range(50)) or list(pipe))
        assert sorted(got[0] + got[1]) == sorted([*range(50)] * 2)
        return np.array(ask(veterans[:2], settled))

    before, after = round_trip(), round_trip()
    assert not after[:, 1].any()
    assert (after[:, 0] <= before[:, 0] + 2).all()  # Ray may open a connection.


def test_a_pipe_is_one_world(veterans, ask, count_worlds):
    count_worlds(veterans)
    pipe = make_pipe(veterans[:3], veterans[3:])
    ask(veterans[:3], lambda: put_all(pipe, [1]))
    assert ask(veterans[3:], lambda: list(pipe)) == [[1] * 3]
    assert count_worlds(veterans) == [1] * 4


def test_a_wait_that_is_given_up_takes_nothing(veterans, ask):
    async def give_up():
        with pytest.raises(troupe.TimeoutError, match=r"get: no item came within 0\.01 s"):
            await pipe.get_async(timeout=0.01)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(pipe.get_async(), 0.01)
        await pipe.put_async("only")
        await pipe.close_async()
        item = await pipe.get_async()
        with pytest.raises(EOFError):
            pipe.get()
        return item, await pipe.stop_async()

    pipe = make_pipe(veterans[:1], veterans[:1])
    assert ask(veterans[:1], lambda: asyncio.run(give_up())) == [("only", [])]


def test_a_consumer_that_stops_early_loses_nothing(veterans, start, ask):
    pipe = make_pipe(veterans[:1], veterans[1:3], capacity=2000)
    calls = start(veterans[:1], lambda: put_all(pipe, range(200)))
    [early] = ask(veterans[1:2], lambda: [pipe.get(), *pipe.stop(), *pipe])
    [rest] = ask(veterans[2:3], lambda: list(pipe))
    finish(calls)
    assert sorted(early + rest) == list(range(200))


@pytest.mark.parametrize("is_loop", [False, True])
def test_a_consumer_may_exit_once_it_has_stopped(veterans, hire, start, ask, is_loop):
    (quitter,) = hire(1)
    stayer = veterans[0 if is_loop else 1]
    pipe = make_pipe(veterans[:1], [quitter, stayer])
    ask(veterans[:1], lambda: [pipe.put(number) for number in range(10)])
    [early] = ask([quitter], pipe.stop)
    ray.kill(quitter)
    time.sleep(0.5)
    ask(veterans[:1], lambda: put_all(pipe, range(10, 20)))
    [rest] = ask([stayer], lambda: list(pipe))
    assert sorted(early + rest) == list(range(20))


@pytest.mark.parametrize("stops_first", [False, True])
def test_an_actor_at_both_ends_may_exit_once_it_is_through(veterans, hire, ask, stops_first):
    def quit_pipe():
        for call in [pipe.stop, pipe.close][:: 1 if stops_first else -1]:
            call()

    (quitter,) = hire(1)
    pipe = make_pipe([quitter, veterans[0]], [quitter, veterans[1]])
    ask([quitter], quit_pipe)
    ray.kill(quitter)
    time.sleep(0.5)
    ask(veterans[:1], lambda: put_all(pipe, range(10)))
    assert ask(veterans[1:2], lambda: list(pipe)) == [list(range(10))]


def test_the_last_consumer_to_stop_loses_nothing(veterans, start, ask):
    pipe = make_pipe(veterans[:1], veterans[1:2], capacity=2000)
    calls = start(veterans[:1], lambda: put_all(pipe, range(10**9)))
    [taken] = ask(veterans[1:2], lambda: [pipe.get(), time.sleep(0.1), *pipe.stop(), *pipe])
    assert taken[2:] == list(range(1, max(len(taken) - 1, 2)))
    with pytest.raises(BrokenPipeError):
        finish(calls)


def test_a_producer_hears_when_nobody_wants_its_items(veterans, ask):
    def refused(pattern, call):
        with pytest.raises(BrokenPipeError, match=pattern):
            call()

    pipe = make_pipe(veterans[:1], veterans[1:3])
    ask(veterans[:1], lambda: [pipe.put(number) for number in range(10)])
    ask(veterans[1:2], pipe.stop)
    ask(veterans[:1], lambda: refused("consumer 0", lambda: pipe.put(1, key=0)))
    ask(veterans[2:3], pipe.stop)
    ask(veterans[:1], lambda: refused("every consumer", lambda: pipe.put(1)))
    ask(veterans[:1], lambda: refused("last 6 items", pipe.close))


def test_a_producer_may_exit_once_it_has_closed(veterans, hire, start, ask):
    (early,) = hire(1)
    pipe = make_pipe([early, veterans[0]], veterans[1:3])
    ask([early], lambda: put_all(pipe, [np.ones(100_000)] * 20))
    ray.kill(early)
    time.sleep(0.5)
    calls = start(veterans[1:3], lambda: sum(item.sum() for item in pipe))
    ask(veterans[:1], lambda: put_all(pipe, [np.ones(1)] * 20))
    assert sum(finish(calls)) == 2_000_020


@pytest.mark.parametrize(("role", "rank"), [("producer", 1), ("consumer", 2)])
def test_a_death_reaches_every_member(veterans, hire, start, ask, role, rank):
    def lost_rank(call):
        with pytest.raises(troupe.PeerLostError, match=f"{role} 1") as caught:
            call()
        assert not re.search("rank|world|communicator|recv|send", str(caught.value))
        return caught.value.rank

    def flood():
        while True:
            pipe.put(np.ones(10_000), timeout=20)

    (victim,) = hire(1)
    sides = {"producer": veterans[:1], "consumer": veterans[1:2]}
    sides[role] = [*sides[role], victim]
    pipe = make_pipe(sides["producer"], sides["consumer"], capacity=1 << 20)
    calls = start(veterans[:1], lambda: lost_rank(flood))
    calls += start(veterans[1:2], lambda: lost_rank(lambda: sum(1 for _ in pipe)))
    time.sleep(0.2)
    ray.kill(victim)
    assert finish(calls) == [rank] * 2
    assert ask(veterans[:1], lambda: lost_rank(pipe.close)) == [rank]
    with pytest.raises(troupe.PeerLostError, match=rf"^pipe: {role} 1 \(.*\) has died"):
        make_pipe(sides["producer"], sides["consumer"])


def test_a_busy_actor_is_named_by_its_side(veterans, start):
    busy = start(veterans[2:3], lambda: time.sleep(0.6))
    with pytest.raises(troupe.TimeoutError, match=r"consumer 1 \(.*\) did not join the pipe"):
        make_pipe(veterans[:1], veterans[1:3], timeout=0.3)
    finish(busy)


def test_an_item_that_its_consumer_has_no_memory_for(veterans, ask):
    def set_limit(limit):
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))

    def failure_of(call):
        with pytest.raises(troupe.Error) as caught:
            call()
        return str(caught.value)

    pipe = make_pipe(veterans[:1], veterans[1:3])
    ask(veterans[2:3], lambda: set_limit(psutil.Process().memory_info().vms + (1 << 29)))
    try:
        huge = 1 << 30
        texts = ask(
            veterans[:1],
            lambda: failure_of(lambda: put_all(pipe, [np.zeros(huge, "i1")], key=1, copy=False)),
        )
        texts += ask(veterans[1:3], lambda: failure_of(pipe.get))
    finally:
        ask(veterans[2:3], lambda: set_limit(resource.RLIM_INFINITY))
    for text in texts:
        assert re.match(r"(close|get): the pipe has failed: in consumer 1, cannot make", text)


def test_an_exception_in_a_producer_does_not_end_the_stream_short(veterans, start, ask):
    pipe = make_pipe(veterans[:2], veterans[2:])
    calls = start(veterans[2:], lambda: list(pipe))
    with pytest.raises(ZeroDivisionError):
        ask(veterans[:1], lambda: put_all(pipe, (1 / n for n in (2, 1, 0))))
    for call in calls:
        with pytest.raises(troupe.Error, match="aborted: ZeroDivisionError"):
            finish(call)
    with pytest.raises(troupe.Error, match="aborted: ZeroDivisionError"):
        ask(veterans[1:2], lambda: put_all(pipe, range(10**9), timeout=20))


def test_bad_arguments(veterans, ask):
    def misuse():
        for kind, pattern, call in [
            (TypeError, r"key is \[1\]", lambda: pipe.put(1, key=[1])),
            (TypeError, "key is nan", lambda: pipe.put(1, key=float("nan"))),
            (TypeError, "put: .*lock", lambda: pipe.put([np.ones(9999), threading.Lock()])),
            (ValueError, "put: timeout is -1", lambda: pipe.put(1, timeout=-1)),
            (troupe.Error, "get: .* not one of the pipe's consumers", pipe.get),
            (ValueError, "has closed", lambda: (put_all(pipe, ["sound"]), pipe.put(1))),
        ]:
            with pytest.raises(kind, match=pattern):
                call()

    one, other = veterans[:1], veterans[1:2]
    with pytest.raises(ValueError, match="no consumers"):
        make_pipe(one, [])
    with pytest.raises(TypeError, match=r"producers is .* list"):
        make_pipe(one[0], other)
    with pytest.raises(ValueError, match=r"consumers\[0\] and consumers\[1\]"):
        make_pipe(one, other * 2)
    with pytest.raises(ValueError, match="capacity is 0"):
        make_pipe(one, other, capacity=0)
    with pytest.raises(TypeError, match="pipe: timeout is None"):
        make_pipe(one, other, timeout=None)
    pipe = make_pipe(one, other)
    ask(one, misuse)
    assert ask(other, lambda: list(pipe)) == [["sound"]]
    with make_pipe(one, other, broadcast=True) as broadcast:
        with pytest.raises(ValueError, match="leave the key off"):
            ask(one, lambda: broadcast.put(1, key=1))
        ask(one, broadcast.close)
