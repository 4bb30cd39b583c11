"""Trains with DistributedDataParallel on Troupe and on gloo, and checks that the losses agree.

Run it in any of three ways:

    torchrun --nproc-per-node 2 data_parallel.py
    mpirun -n 2 python data_parallel.py
    python data_parallel.py --ray-train
"""

import math
import sys
import tempfile

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import troupe.torch  # noqa: F401


def losses_on(group):
    torch.manual_seed(
        dist.get_rank()
    )  # Each rank has its own data, and starts from rank 0's model.
    inputs = torch.randn(64, 16)
    targets = inputs[:, :1] * inputs[:, 1:2] + inputs[:, 2:3]
    layers = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    model = DistributedDataParallel(layers, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    losses = []
    for _ in range(50):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        total = loss.detach()
        dist.all_reduce(total, group=group)
        losses.append(total.item() / dist.get_world_size())
    return losses


def compare():
    assert dist.get_backend() == "troupe"
    own, gloo = losses_on(None), losses_on(dist.new_group(backend="gloo"))
    assert all(math.isclose(a, b, rel_tol=1e-3) for a, b in zip(own, gloo, strict=True))
    assert own[-1] < own[0] / 2
    if dist.get_rank() == 0:
        print(f"The loss fell from {own[0]:.6f} to {own[-1]:.6f}, and on gloo to {gloo[-1]:.6f}.")


def on_ray_train():
    import ray
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchConfig, TorchTrainer

    # Needed only where Troupe was not installed by pip, which tells PyTorch of the backend.
    ray.init(runtime_env={"worker_process_setup_hook": "troupe.torch.register"})
    with tempfile.TemporaryDirectory() as folder:
        TorchTrainer(
            compare,
            torch_config=TorchConfig(backend="troupe"),
            scaling_config=ScalingConfig(num_workers=2),
            run_config=RunConfig(storage_path=folder),
        ).fit()


if __name__ == "__main__":
    if "--ray-train" in sys.argv:
        on_ray_train()
    else:
        dist.init_process_group("troupe")
        compare()
        dist.destroy_process_group()
