"""A driver on a cluster of two hosts, or one, which tests/system/test_actors.py starts."""

import itertools

import pytest
import ray


class Troupers:
    """Makes actors of plain classes, on each node in turn."""

    def __init__(self):
        self.nodes = sorted(node["NodeManagerAddress"] for node in ray.nodes())
        self.made = []

    def hire(self, count, actor_class=None, **options):
        class Plain:
            pass

        remote = ray.remote(actor_class or Plain)
        actors = [
            remote.options(num_cpus=0, resources={f"node:{node}": 0.001}, **options).remote()
            for node in itertools.islice(itertools.cycle(self.nodes), count)
        ]
        self.made += actors
        return actors

    def dismiss(self):
        for actor in self.made:
            ray.kill(actor)


@pytest.fixture(scope="session", autouse=True)
def driver():
    ray.init()


@pytest.fixture
def hire():
    troupers = Troupers()
    yield troupers.hire
    troupers.dismiss()


@pytest.fixture(scope="session")
def veterans():
    """Four actors that the tests share, as starting one takes a second."""
    troupers = Troupers()
    actors = troupers.hire(4)
    ray.get([actor.__ray_ready__.remote() for actor in actors], timeout=300)
    yield actors
    troupers.dismiss()


@pytest.fixture(scope="session")
def start():
    return lambda actors, function: [
        actor.__ray_call__.remote(lambda _self: function()) for actor in actors
    ]


@pytest.fixture(scope="session")
def ask(start):
    return lambda actors, function: ray.get(start(actors, function), timeout=60)


@pytest.fixture(scope="session")
def count_worlds(ask):
    """How many worlds each actor has begun to join since it was last asked."""

    def count():
        from troupe import _core

        if isinstance(make := _core.Member, type):
            _core.joined = []
            _core.Member = lambda *arguments: _core.joined.append(None) or make(*arguments)
        joined, _core.joined = _core.joined, []
        return len(joined)

    return lambda actors: ask(actors, count)
