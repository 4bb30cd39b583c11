import pytest
import ray

import troupe
from troupe.ray import form_world


@pytest.mark.parametrize("threads", [1, 2])
def test_a_compiled_collective_belongs_to_the_method_that_dispatched_it(hire, threads):
    class Trainer:
        def __init__(self):
            import jax

            import troupe.jax

            def step(x, comm):  # Large enough for JAX to run it in the background.
                square = jax.numpy.full((300, 300), x)
                return troupe.jax.psum((square @ square)[0, 0] / 300, comm)

            self.compiled = jax.jit(step)

        def step(self, batch):
            self.total = self.compiled(float(batch), troupe.world())

        def report(self):
            return float(self.total), int(troupe.world().allreduce(1))

    good, bad = actors = hire(2, Trainer, max_concurrency=threads)
    with form_world(actors):
        for batch in (2, 3):
            ray.get([actor.step.remote(batch) for actor in actors], timeout=60)
            reports = ray.get([actor.report.remote() for actor in actors], timeout=60)
            assert reports == [(2 * batch**2, 2)] * 2
        steps = [good.step.remote(1), bad.step.remote("a bad batch")]
        assert not ray.wait(steps, num_returns=2, timeout=60)[1]
        with pytest.raises(RuntimeError, match=r"rank 1 has skipped .*a bad batch"):
            ray.get(good.report.remote(), timeout=60)
