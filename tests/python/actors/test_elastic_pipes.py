"""Pipes that gain and lose members. slow_elastic_pipes.py kills them at random."""

import asyncio
import sys
import threading
import time

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import pipe as make_pipe

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Actors cannot import it.


def finish(calls):
    return ray.get(calls, timeout=60)


def put_all(pipe, items, key=lambda _item: None):
    with pipe:
        for item in items:
            pipe.put(item, key(item))


def await_truth(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def pipe_threads():
    names = "troupe-producer", "troupe-consumer", "troupe-mailbox"
    return {each for each in threading.enumerate() if each.name in names}


@pytest.fixture(autouse=True)
def no_thread_is_left(veterans, ask):
    def identities():
        return {each.native_id for each in pipe_threads()}

    before = set().union(*ask(veterans, identities))
    yield
    await_truth(lambda: set().union(*ask(veterans, identities)) <= before)


def test_members_are_added_while_the_others_are_blocked_or_busy(veterans, start, tmp_path):
    def produce():
        put_all(pipe, range(100))  # It is blocked until the new consumer makes room.
        return pipe.producer_count, pipe.consumer_count

    def consume_later():
        await_truth((tmp_path / "added").exists)
        return list(pipe)

    pipe = make_pipe(veterans[:1], veterans[1:2], capacity=2000)
    calls = start(veterans[:1], produce) + start(veterans[1:2], consume_later)
    pipe.add(producers=veterans[2:3], consumers=veterans[3:])
    calls += start(veterans[3:], lambda: list(pipe))
    assert finish(calls[0]) == (2, 2) == (pipe.producer_count, pipe.consumer_count)
    (tmp_path / "added").touch()
    finish(start(veterans[2:3], lambda: put_all(pipe, range(100, 200))))
    old, new = finish(calls[1:])
    assert len(new) > 80
    assert sorted(old + new) == list(range(200))


def test_a_new_consumer_of_a_broadcast_gets_the_later_items(veterans, start, ask):
    pipe = make_pipe(veterans[:1], veterans[1:2], broadcast=True)
    calls = start(veterans[1:2], lambda: list(pipe))
    ask(veterans[:1], lambda: pipe.put("before"))
    pipe.add(consumers=[veterans[2], veterans[0]])
    calls += start(veterans[2:3], lambda: list(pipe))
    calls += start(veterans[:1], lambda: put_all(pipe, ["after"]) or list(pipe))
    assert finish(calls) == [["before", "after"], ["after"], ["after"]]


def test_a_key_moves_only_from_a_consumer_that_has_left(veterans, ask):
    pipe = make_pipe(veterans[:1], veterans[1:3])
    old_copy = ray.cloudpickle.dumps(pipe)
    pipe.add(consumers=veterans[3:])
    assert [pipe.consumer_of(key) for key in range(4)] == [0, 1, 0, 1]
    ask(veterans[2:3], pipe.stop)
    pipe.add(consumers=veterans[2:3])

    def produce():
        old = ray.cloudpickle.loads(old_copy)
        put_all(old, range(4), key=int)
        return [old.consumer_of(key) for key in range(4)]

    assert ask(veterans[:1], produce) == [[0, 3, 0, 3]]
    assert ask(veterans[1:], lambda: list(pipe)) == [[0, 2], [1, 3], []]


def test_a_key_takes_its_untaken_items_to_a_new_consumer(veterans, start, ask):
    pipe = make_pipe(veterans[:1], veterans[1:3], on_loss="continue")
    ask(veterans[2:3], pipe.stop)
    ask(veterans[:1], lambda: [pipe.put(number, key=number % 2) for number in range(10)])
    assert ask(veterans[1:2], lambda: [pipe.get(), pipe.get()]) == [[0, 1]]
    pipe.add(consumers=veterans[3:])
    calls = start(veterans[1::2], lambda: list(pipe))
    ask(veterans[:1], lambda: put_all(pipe, range(10, 20), key=lambda number: number % 2))
    assert finish(calls) == [list(range(2, 20, 2)), list(range(3, 20, 2))]


def test_an_add_that_fails_changes_nothing(veterans, start, ask, tmp_path):
    pipe = make_pipe(veterans[:1], veterans[1:2])
    with pytest.raises(TypeError, match=r"add: consumers is .* list"):
        pipe.add(consumers=veterans[2])
    with pytest.raises(ValueError, match=r"producers\[0\] is one of the pipe's producers"):
        pipe.add(producers=veterans[:1])
    with pytest.raises(troupe.Error, match="add: this is a copy"):
        ask(veterans[:1], lambda: pipe.add(consumers=veterans[2:]))
    busy = start(veterans[2:3], lambda: await_truth((tmp_path / "free").exists))
    with pytest.raises(troupe.TimeoutError, match=r"add: .* within 0\.3 s"):
        pipe.add(producers=veterans[2:], timeout=0.3)
    (tmp_path / "free").touch()
    finish(busy)
    ask(veterans[:1], lambda: put_all(pipe, range(5)))
    assert ask(veterans[1:2], lambda: list(pipe)) == [list(range(5))]
    assert pipe.producer_count == 1
    with pytest.raises(troupe.Error, match="the stream has ended"):
        pipe.add(producers=veterans[2:])


def test_an_abort_reaches_added_members(veterans, start, ask):
    pipe = make_pipe(veterans[:1], veterans[1:2], on_loss="continue")
    pipe.add(producers=veterans[2:3], consumers=veterans[3:])
    calls = start(veterans[1::2], lambda: list(pipe))
    ask(veterans[2:3], lambda: pipe.abort("enough"))
    for call in calls:
        with pytest.raises(troupe.Error, match="aborted: enough"):
            finish(call)


def test_bad_options(veterans):
    with pytest.raises(ValueError, match="on_loss is 'ignore'"):
        make_pipe(veterans[:1], veterans[1:], on_loss="ignore")
    with pytest.raises(ValueError, match="replacement_timeout is -1"):
        make_pipe(veterans[:1], veterans[1:], replacement_timeout=-1)


def test_a_paused_or_stopped_consumer_holds_up_nobody(veterans, ask):
    pipe = make_pipe(veterans[:1], veterans[1:], on_loss="continue")
    ask(veterans[:1], lambda: put_all(pipe, range(30)))
    [paused] = ask(veterans[1:2], lambda: [pipe.get(timeout=0) for _ in range(2)])
    [stopped] = ask(veterans[2:3], lambda: [pipe.get(), *pipe.stop()])
    [rest] = ask(veterans[3:], lambda: list(pipe))
    assert ask(veterans[1:2], lambda: list(pipe)) == [[]]
    assert sorted(paused + stopped + rest) == list(range(30))


def test_actors_at_both_ends_of_a_pipe_that_survives_losses(veterans, start):
    async def shuffle():
        async def produce():
            async with pipe:
                for number in range(50):
                    await pipe.put_async(np.full(3000, number))

        async def consume():
            return [int(item[0]) async for item in pipe]

        return (await asyncio.gather(produce(), consume(), consume()))[1:]

    pipe = make_pipe(veterans[:2], veterans[:2], capacity=50_000, on_loss="continue")
    got = finish(start(veterans[:2], lambda: asyncio.run(shuffle())))
    assert sorted(n for lists in got for each in lists for n in each) == sorted([*range(50)] * 2)


def test_what_a_lost_consumer_had_not_taken_goes_to_the_others(veterans, hire, start, ask):
    """One death serves a pipe of each kind, as an actor takes long to start."""

    def produce():
        arrays = [np.full(5000, number) for number in range(40)]
        for number in range(40):
            closed.put(arrays[number], copy=False)
            keyed.put(number, key=number % 4)
            broadcast.put(number)
            replaced.put(number)
            abandoned.put(number)
        closed.close()
        for array in arrays:
            array[:] = -1

    async def take_some():
        taken = [int(closed.get()[0]) for _ in range(3)], [keyed.get(), keyed.get()]
        cancelled = asyncio.ensure_future(keyed.get_async())
        await asyncio.sleep(0)
        cancelled.cancel()  # It has claimed an item by now, and must give that up.
        await asyncio.wait([cancelled])
        await asyncio.sleep(0.2)  # For that to reach the producer.
        return *taken, [replaced.get()]

    def finish_producing():
        put_all(keyed, range(40, 80), key=lambda number: number % 4)
        put_all(broadcast, range(40, 80))

    (victim,) = hire(1)
    producer, survivor = veterans[:1], veterans[1]
    options = {"on_loss": "continue"}
    closed, keyed = (make_pipe(producer, [victim, survivor], **options) for _ in range(2))
    broadcast = make_pipe(producer, [victim, survivor], broadcast=True, **options)
    replaced = make_pipe(producer, [victim], replacement_timeout=float("inf"), **options)
    abandoned = make_pipe(producer, [victim], replacement_timeout=0.1, **options)
    ask(producer, produce)
    [(of_closed, of_keyed, of_replaced)] = ask([victim], lambda: asyncio.run(take_some()))
    ray.kill(victim)

    [rest] = ask([survivor], lambda: [int(item[-1]) for item in closed])
    assert sorted(of_closed + rest) == list(range(40))

    calls = start(producer, finish_producing)
    [(rest, everything)] = ask([survivor], lambda: (list(keyed), list(broadcast)))
    finish(calls)
    for key in range(4):
        assert [n for n in of_keyed + rest if n % 4 == key] == list(range(key, 80, 4))
    assert everything == list(range(80))

    calls = start(producer, lambda: put_all(replaced, range(40, 80)))
    with pytest.raises(
        troupe.PeerLostError, match=f"add: the new .*{victim._actor_id.hex()}.* died"
    ):
        replaced.add(consumers=[victim])
    replaced.add(consumers=[survivor])
    [rest] = ask([survivor], lambda: list(replaced))
    finish(calls)
    assert sorted(of_replaced + rest) == list(range(80))

    with pytest.raises(troupe.PeerLostError, match=r"close: no consumer is left.* \(0\.1 s\)"):
        ask(producer, abandoned.close)


def test_the_stream_outlives_a_producer(veterans, hire, start, ask):
    def drain(pipe):
        with pytest.raises(troupe.PeerLostError, match="no producer is left") as caught:
            pipe.get()
        return caught.value.rank

    def close_mailbox(pipe):
        from troupe.ray._pipe.member import members

        members[pipe._token]._mailbox.close()

    (victim,) = hire(1)
    consumer, options = veterans[:1], {"on_loss": "continue", "replacement_timeout": 0.1}
    shared = make_pipe([victim, veterans[1]], consumer, **options)
    alone, closed = (make_pipe([victim], consumer, **options) for _ in range(2))
    options["replacement_timeout"] = 600
    replaced, early = (make_pipe([victim], consumer, **options) for _ in range(2))
    ask([victim], lambda: [each.put("old") for each in (shared, alone, replaced)])
    ask([victim], lambda: put_all(closed, range(10)))
    assert ask(consumer, lambda: [each.get() for each in (shared, alone, replaced)]) == [
        ["old"] * 3
    ]
    # To the driver it is now gone from this pipe, while the consumer has yet to notice a loss.
    ask([victim], lambda: close_mailbox(early))
    early.add(producers=veterans[3:])
    ray.kill(victim)

    ask(veterans[3:], lambda: put_all(early, ["new"]))
    assert ask(consumer, lambda: list(early)) == [["new"]]
    assert ask(consumer, lambda: drain(alone)) == [0]
    assert ask(consumer, lambda: list(closed)) == [list(range(10))]
    calls = start(consumer, lambda: (list(shared), list(replaced)))
    replaced.add(producers=veterans[2:3])
    ask(veterans[1:2], lambda: put_all(shared, ["other"]))
    ask(veterans[2:3], lambda: put_all(replaced, ["new"]))
    assert finish(calls) == [(["other"], ["new"])]
