"""Data-parallel training as a compiled graph, on CPUs. With GPUs, only `num_gpus` would change.

Each worker has a shard of the data, and an allreduce averages their gradients. The weights are
checked against the same steps on all of the data in one process.

Usage: python compiled_graph.py
"""

import ray
import torch
from ray.dag import InputNode, MultiOutputNode
from ray.experimental.collective import allreduce
from ray.experimental.util.types import ReduceOp

import troupe.ray

WORKERS = 2
STEPS = 100
LEARNING_RATE = 0.1


class Worker:
    """Fits a linear model by least squares."""

    def __init__(self, features, targets):
        self.features, self.targets = features, targets
        self.weights = torch.zeros(features.shape[1])

    def gradient(self, rate):
        errors = self.features @ self.weights - self.targets
        return rate * self.features.T @ errors / len(errors)

    def update(self, gradient):
        self.weights = self.weights - gradient
        return self.weights


def main():
    torch.manual_seed(0)
    features, truth = torch.randn(512, 8), torch.randn(8)
    targets = features @ truth
    shards = zip(features.chunk(WORKERS), targets.chunk(WORKERS), strict=True)
    workers = [ray.remote(Worker).remote(*shard) for shard in shards]

    with InputNode() as rate:
        gradients = [worker.gradient.bind(rate) for worker in workers]
        transport = troupe.ray.GraphCommunicator(workers)
        averages = allreduce.bind(gradients, ReduceOp.AVG, transport=transport)
        updates = [each.update.bind(mean) for each, mean in zip(workers, averages, strict=True)]
    graph = MultiOutputNode(updates).experimental_compile()

    alone = Worker(features, targets)
    for _ in range(STEPS):
        expected = alone.update(alone.gradient(LEARNING_RATE))
        for weights in ray.get(graph.execute(LEARNING_RATE), timeout=60):
            torch.testing.assert_close(weights, expected)
    graph.teardown()

    error = (weights - truth).abs().max().item()
    assert error < 0.01
    print(f"{STEPS} steps on {WORKERS} workers match one process; the largest error is {error:.5f}")


if __name__ == "__main__":
    ray.init()
    main()
