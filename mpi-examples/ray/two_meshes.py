"""One controller drives a JAX mesh and a PyTorch mesh, and reshards between them.

Two JAX actors each hold some rows of a batch, and standardize its columns. Three PyTorch actors
each hold some columns, and fit their part of a linear model. Each mesh has its own collectives.
"""

import numpy as np
import ray

import troupe
import troupe.ray

ROWS, COLUMNS, STEPS, RATE = 101, 8, 20, 0.2
TRUE_WEIGHTS = np.arange(COLUMNS, dtype=np.float32)


def batch_for(step):
    return np.random.default_rng(step).normal(3, 2, (ROWS, COLUMNS)).astype(np.float32)


def own_part(whole, mesh):
    return np.array_split(whole, mesh.size)[mesh.rank]


@ray.remote(num_cpus=0)
class Preparer:
    def prepare(self, step, handover):
        import jax.numpy as jnp

        mesh = troupe.world("jax")
        rows = jnp.asarray(own_part(batch_for(step), mesh))
        centred = rows - mesh.allreduce(rows.sum(axis=0)) / ROWS
        handover.move(centred / jnp.sqrt(mesh.allreduce((centred**2).sum(axis=0)) / ROWS))


@ray.remote(num_cpus=0)
class Learner:
    weights = None

    def learn(self, handover):
        import torch

        mesh = troupe.world("torch")
        columns = handover.move(kind="torch")
        truth = torch.from_numpy(own_part(TRUE_WEIGHTS, mesh))
        if self.weights is None:
            self.weights = torch.zeros_like(truth)
        errors = mesh.allreduce(columns @ (self.weights - truth))
        self.weights -= RATE * columns.T @ errors / ROWS
        return float(errors.square().mean())


def losses_in_one_process():
    weights = np.zeros(COLUMNS)
    for step in range(STEPS):
        batch = batch_for(step)
        batch = (batch - batch.mean(axis=0)) / batch.std(axis=0)
        errors = batch @ (weights - TRUE_WEIGHTS)
        weights -= RATE * batch.T @ errors / ROWS
        yield np.mean(errors**2)


def main():
    ray.init()
    preparers = [Preparer.remote() for _ in range(2)]
    learners = [Learner.remote() for _ in range(3)]
    with (
        troupe.ray.form_world(preparers, "jax"),
        troupe.ray.form_world(learners, "torch"),
        troupe.ray.reshard(preparers, learners, source_axis=0, target_axis=1) as handover,
    ):
        losses = []
        for step in range(STEPS):
            calls = [each.learn.remote(handover) for each in learners]
            calls += [each.prepare.remote(step, handover) for each in preparers]
            losses.append(ray.get(calls)[0])
    np.testing.assert_allclose(losses, list(losses_in_one_process()), rtol=1e-3)
    print(f"The loss fell from {losses[0]:.2f} to {losses[-1]:.4f}, as in one process.")


if __name__ == "__main__":
    main()
