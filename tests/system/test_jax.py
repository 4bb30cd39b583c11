"""What troupe.jax does that needs a job of its own. test_python.py runs the rest."""

import sys

import pytest

from shell import OVER_TCP, PYTEST, ROOT, run

pytestmark = pytest.mark.slow

PRELUDE = """import os, jax, troupe, troupe.jax as tj
comm = troupe.world()
def slowly(x): return x + 0 * (jax.numpy.full((300, 300), x) @ jax.numpy.full((300, 300), x)).sum()
"""


@pytest.fixture
def launch(build):
    def on_ranks(ranks, source, *flags, **options):
        command = [build / "bin/mpirun", "-n", ranks, *flags, sys.executable, "-c"]
        settings = {"PYTHONPATH": build / "python"}
        return run(*command, PRELUDE + source, env=settings, timeout=60, **options)

    return on_ranks


def test_three_ranks_on_two_nodes(build):
    settings = OVER_TCP | {"TROUPE_NODE_SIZE": 2, "PYTHONPATH": build / "python"}
    suite = ROOT / "tests/python/ranks/jax_collectives.py"
    run(build / "bin/mpirun", "-n", 3, *PYTEST, suite, env=settings, timeout=240)


def test_a_deadlock(launch):
    source = """other = comm.split(0)
step = jax.jit(lambda x: tj.psum(slowly(x), comm)) if comm.rank else lambda x: tj.psum(x, other)
try:
    step(1.0).block_until_ready()
except (jax.errors.JaxRuntimeError, troupe.DeadlockError) as error:
    print(comm.rank, "deadlock" in str(error))
comm.shrink()
"""
    result = launch(2, source)
    assert sorted(result.stdout.splitlines()) == ["0 True", "1 True"]
    assert "rank 1: in psum at <string>:7" in result.stderr


def test_survivors_go_on_after_a_loss(launch):
    source = """step = jax.jit(lambda x, comm: tj.psum(slowly(x), comm))
step(1.0, comm).block_until_ready()
comm.barrier()
if comm.rank == 1:
    os.kill(os.getpid(), 9)
try:
    step(1.0, comm).block_until_ready()
except jax.errors.JaxRuntimeError as error:
    print("rank 1" in str(error), step(1.0, comm.shrink()))
"""
    assert launch(3, source, "--with-ft", "ulfm").stdout == "True 2.0\n" * 2


def test_the_persistent_cache_reaches_the_right_communicator(launch, tmp_path):
    source = f"""jax.config.update("jax_compilation_cache_dir", "{tmp_path}")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
for part in PARTS:
    print(jax.jit(lambda x: tj.psum(x, part))(comm.rank + 1) == part.allreduce(comm.rank + 1))
print(any(hits) or WAS_EMPTY)
"""
    for parts, was_empty in (
        ("comm, comm.split(comm.rank)", "1"),
        ("comm.split(comm.rank), comm", "0"),
    ):
        script = source.replace("PARTS", parts).replace("WAS_EMPTY", f"bool({was_empty})")
        assert launch(2, script).stdout.split() == ["True"] * 6
