"""A method that raises must not pair one call's collective with another's, nor fail a sound one."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import form_world
from troupe.ray._world import leave_world

SKIPPED = r"rank 1 has skipped a collective .* its method \w+ raised ValueError: a bad batch"


def worker_classes():
    """Made here, so that Ray sends their code to the actors."""

    def fail_if(when, moment):
        if when == moment:
            raise ValueError("a bad batch")

    class Plain:
        def step(self, value, when=None, count=1):
            fail_if(when, "before")
            total = None
            for _ in range(count):
                total = int(troupe.world().allreduce(value))
                fail_if(when, "after")
            return total

        def other(self, when=None):
            fail_if(when, "before")
            return int(troupe.world().allreduce(1))

        def check(self):
            fail_if(0, 0)

        def publish(self, value, when=None):
            fail_if(when, "before")
            troupe.world().bcast(value, root=1)

        def listen(self):
            return int(troupe.world().bcast(root=1))

        def split(self):
            self.part = troupe.world().split(0)

        def step_in_part(self, value, when=None):
            fail_if(when, "before")
            return int(self.part.allreduce(value))

        def step_in_helper(self, value, when=None):
            fail_if(when, "before")
            with ThreadPoolExecutor() as pool:
                return int(pool.submit(troupe.world().allreduce, value).result())

        def step_in_mpi(self, value, when=None, form="Allreduce"):
            fail_if(when, "before")
            from mpi4py import MPI

            comm = MPI.COMM_WORLD if form == "world" else self.part.mpi4py()
            try:
                if form in ("world", "allreduce"):
                    return comm.allreduce(value)
                request = getattr(comm, form)(MPI.IN_PLACE, x := np.array([value]))
                return int(x[0]) if request is None or request.Wait() else None
            except MPI.Exception as error:
                raise troupe.MismatchError(str(error)) from None

        def stream(self, value, when=None):
            fail_if(when, "before")
            yield int(troupe.world().allreduce(value))

        def fail_once(self):
            self.tries = getattr(self, "tries", 0) + 1
            fail_if((troupe.world().rank, self.tries), (1, 1))
            return int(troupe.world().allreduce(self.tries))

        def beat(self):
            def loop():
                self.go.wait()
                self.beats = [int(troupe.world().allreduce(1)) for _ in range(2)]

            self.go, self.heart = threading.Event(), threading.Thread(target=loop)
            self.heart.start()

        def end_beating(self):
            self.go.set()
            self.heart.join()
            return self.beats

        @classmethod
        def name(cls):
            return cls.__name__

        @staticmethod
        def double(x):
            return 2 * x

    class Async:
        def __init__(self):
            self.turn = asyncio.Lock()
            self.begun = asyncio.Queue()

        async def hold(self):
            self.begun = asyncio.Queue()
            await self.turn.acquire()

        async def await_step(self):
            await self.begun.get()

        async def release(self):
            self.turn.release()

        async def step(self, value, when=None, count=1):
            self.begun.put_nowait(value)
            fail_if(when, "before")
            total = None
            async with self.turn:
                for _ in range(count):
                    total = int(await troupe.world().iallreduce(value))
                    fail_if(when, "after")
            return total

        async def other(self, when=None):
            return int(await troupe.world().iallreduce(1))

        async def check(self):
            fail_if(0, 0)

        async def stream(self, value, when=None):
            fail_if(when, "before")
            yield int(await troupe.world().iallreduce(value))

    return Plain, Async


@pytest.fixture(scope="module")
def casts():
    """Two actors of each kind, which the tests share."""
    plain, asynchronous = (ray.remote(num_cpus=0)(each) for each in worker_classes())
    nodes = sorted(f"node:{node['NodeManagerAddress']}" for node in ray.nodes())
    kinds = {"plain": (plain, {}), "threaded": (plain, {"max_concurrency": 3})}
    made = {
        kind: [maker.options(resources={nodes[i]: 0.001}, **options).remote() for i in (0, -1)]
        for kind, (maker, options) in (kinds | {"async": (asynchronous, {})}).items()
    }
    yield made
    for actor in (actor for cast in made.values() for actor in cast):
        ray.kill(actor)


@pytest.fixture
def pair(casts, request):
    cast = casts[getattr(request, "param", "plain")]
    with form_world(cast, timeout=200):
        yield cast


every_kind = pytest.mark.parametrize("pair", ["plain", "threaded", "async"], indirect=True)


def get(calls):
    return ray.get(calls, timeout=60)


def raises(call, error=ValueError, text="a bad batch"):
    with pytest.raises(error, match=text):
        get(call)


def check_skip_is_found(pair, name, **options):
    first, second = (getattr(actor, name) for actor in pair)
    waiting = first.remote(1, **options)
    raises(second.remote(1, "before", **options))
    for call in (second.remote(100, **options), waiting):
        raises(call, troupe.MismatchError, SKIPPED)


@every_kind
def test_a_step_is_not_added_to_the_next(pair):
    assert get([actor.step.remote(1) for actor in pair]) == [2, 2]
    check_skip_is_found(pair, "step")


def test_in_mpi4py(hire):
    with form_world(pair := hire(2, worker_classes()[0]), timeout=200):
        check_skip_is_found(pair, "step_in_mpi", form="world")
        for form in ("Allreduce", "Iallreduce", "allreduce"):
            get([actor.split.remote() for actor in pair])
            check_skip_is_found(pair, "step_in_mpi", form=form)


def test_in_a_part_and_in_a_helper_thread(pair):
    get([actor.split.remote() for actor in pair])
    check_skip_is_found(pair, "step_in_part")
    check_skip_is_found(pair, "step_in_helper")


def test_the_others_are_told_though_no_call_follows(pair):
    calls = [pair[0].step.remote(1), pair[1].step.remote(1, "before")]
    raises(calls[0], troupe.MismatchError, SKIPPED)


@every_kind
def test_between_two_collectives_and_before_another_method(pair):
    waiting = pair[0].step.remote(1, count=2)
    raises(pair[1].step.remote(1, "after", count=2))
    for call in (pair[1].other.remote(), waiting):
        raises(call, troupe.MismatchError, SKIPPED)


def test_methods_that_go_together(pair):
    waiting = pair[0].listen.remote()
    raises(pair[1].publish.remote(1, "before"))
    for call in (pair[1].publish.remote(100), waiting):
        raises(call, troupe.MismatchError, SKIPPED)


@pytest.mark.parametrize("earlier_count", [0, 1])
def test_a_third_method_does_not_stand_in_for_one_of_two(hire, earlier_count):
    with form_world(pair := hire(2, worker_classes()[0]), timeout=200):
        for _ in range(earlier_count):
            assert get([pair[0].step.remote(1), pair[1].other.remote()]) == [2, 2]
        waiting = pair[0].step.remote(1)
        raises(pair[1].other.remote("before"))
        for call in (pair[1].step_in_helper.remote(100), waiting):
            raises(call, troupe.MismatchError, SKIPPED)


def test_two_methods_may_meet_after_all_have_raised_alike(pair):
    for call in [actor.step.remote(1, "before") for actor in pair]:
        raises(call)
    assert get([pair[0].listen.remote(), pair[1].publish.remote(7)]) == [7, None]


def test_an_argument_from_a_task_that_has_failed(pair):
    waiting = pair[0].step.remote(1)
    raises(pair[1].step.remote(pair[1].check.remote()))
    for call in (pair[1].step.remote(100), waiting):
        raises(call, troupe.MismatchError, SKIPPED)


@pytest.mark.parametrize("pair", ["plain", "async"], indirect=True)
def test_in_a_generator(pair):
    assert get([next(each) for each in [actor.stream.remote(1) for actor in pair]]) == [2, 2]
    waiting = pair[0].stream.remote(1)
    raises(next(pair[1].stream.remote(1, "before")))
    for stream in (pair[1].stream.remote(100), waiting):
        raises(next(stream), troupe.MismatchError, SKIPPED)


@pytest.mark.parametrize("pair", ["async"], indirect=True)
def test_steps_that_overlap(pair):
    def overlap(*whens):
        get([actor.hold.remote() for actor in pair])
        steps = []
        for number, own in enumerate(whens):
            steps.append([pair[rank].step.remote(10**number, own[rank]) for rank in (0, 1)])
            get([actor.await_step.remote() for actor in pair])  # Or Ray could reorder them.
        get([actor.release.remote() for actor in pair])
        return steps

    sound = (None, None)
    first, second, third = overlap(sound, ("before", "before"), sound)
    assert get(first + third) == [2, 2, 200, 200]
    for call in second:
        raises(call)
    _, second, third = overlap(sound, (None, "before"), sound)
    for call in (second[0], *third):
        raises(call, troupe.MismatchError, SKIPPED)


@every_kind
def test_exceptions_that_skip_nothing_harm_nothing(pair):
    def both_step():
        assert get([actor.step.remote(3) for actor in pair]) == [6, 6]

    waiting = pair[0].step.remote(1)
    raises(pair[1].check.remote())  # In a method that has no collective.
    raises(pair[1].__ray_call__.remote(lambda _self: int("a bad batch")))
    assert get([waiting, pair[1].step.remote(2)]) == [3, 3]
    for call in [actor.step.remote(1, "before") for actor in pair]:  # On all alike.
        raises(call)
    both_step()
    calls = [pair[0].step.remote(1), pair[1].step.remote(1, "after")]  # After the last.
    raises(calls[1])
    assert get(calls[0]) == 2
    both_step()
    assert get(pair[0].step.remote(1, count=0)) is None  # In a call that would have made none.
    raises(pair[1].step.remote(1, "before", count=0))
    both_step()


def test_a_root_that_has_raised_waits_for_no_listener(pair):
    raises(pair[1].check.remote())
    get(pair[1].publish.remote(7))
    assert get(pair[0].listen.remote()) == 7
    raises(pair[1].publish.remote(1, "before"))
    get(pair[1].publish.remote(100))
    raises(pair[0].listen.remote(), troupe.MismatchError, SKIPPED)


def test_a_member_that_has_left_is_not_waited_for(casts, ask):
    with form_world(pair := casts["plain"], timeout=200) as world:
        token = world.token
        get(pair[1].publish.remote(7))
        ask(pair[1:], lambda: leave_world(token, 0.01))
        raises(pair[0].check.remote())
        assert get(pair[0].listen.remote()) == 7


def test_functions_that_one_method_runs_are_told_apart(pair, start, ask):
    raises(start(pair[1:], lambda: int("a bad batch"))[0])
    assert ask(pair, lambda: int(troupe.world().allreduce(1))) == [2, 2]


def test_a_call_that_ray_retries_skips_nothing(pair):
    options = {"max_task_retries": 1, "retry_exceptions": True}
    assert get([actor.fail_once.options(**options).remote() for actor in pair]) == [3, 3]


def test_a_thread_that_outlives_its_method_is_not_disturbed(pair):
    get([actor.beat.remote() for actor in pair])
    raises(pair[1].check.remote())
    assert get([actor.end_beating.remote() for actor in pair]) == [[2, 2]] * 2


def test_class_and_static_methods_work_as_before(pair):
    assert get([pair[0].name.remote(), pair[0].double.remote(4)]) == ["Plain", 8]
