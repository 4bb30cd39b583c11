"""Times moving a model from two trainers to two readers: by Troupe, gloo and Ray's store."""

import socket
import statistics
import time
from typing import Any

import ray
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard

import command_line
import troupe.ray

TENSOR_COUNT = 300
SHAPE = (874, 1024)  # In float32, 300 of these are 1 GiB.
TRAINER_COUNT = 2
READER_COUNT = 2
WARM_UP_ROUNDS = 2  # Each of the two stores faults its memory in during these.


class Member:
    def connect(self, port: int, rank: int) -> None:
        size = TRAINER_COUNT + READER_COUNT
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=size)
        mesh = DeviceMesh("cpu", list(range(TRAINER_COUNT)))
        self.broadcasts: Any = dist.new_group([0, *range(TRAINER_COUNT, size)])
        self.rank = rank
        rows = SHAPE[0] // TRAINER_COUNT
        self.state: dict[str, Any] = {
            f"layers.{index}.weight": DTensor.from_local(
                torch.zeros(rows, SHAPE[1]), mesh, [Shard(0)]
            )
            if rank < TRAINER_COUNT
            else torch.zeros(SHAPE)
            for index in range(TENSOR_COUNT)
        }

    def train(self, value: int) -> None:
        for tensor in self.state.values():
            tensor.to_local().fill_(value)

    def holds(self, value: int) -> bool:
        return all(each.aminmax() == (value, value) for each in self.state.values())

    def publish(self, store: troupe.ray.WeightStore, version: int) -> None:
        store.publish(self.state, version)

    def pull(self, store: troupe.ray.WeightStore, version: int) -> None:
        store.pull(self.state, version)

    def broadcast(self) -> None:
        for tensor in self.state.values():
            whole = tensor.full_tensor() if self.rank < TRAINER_COUNT else tensor
            if self.rank not in range(1, TRAINER_COUNT):
                dist.broadcast(whole, 0, group=self.broadcasts)

    def put(self) -> dict[str, Any]:
        """As NumPy's arrays, which readers on the node get with no copy."""
        return {name: tensor.to_local().numpy() for name, tensor in self.state.items()}

    def get(self, *parts: dict[str, Any]) -> None:
        for name, tensor in self.state.items():
            for rows, part in zip(tensor.chunk(TRAINER_COUNT), parts, strict=True):
                rows.numpy()[...] = part[name]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def main() -> None:
    rounds = command_line.read_rounds("weights", __doc__)
    ray.init(log_to_driver=False)
    actor_class: Any = ray.remote(num_cpus=0)(Member)
    members = [actor_class.remote() for _ in range(TRAINER_COUNT + READER_COUNT)]
    trainers, readers = members[:TRAINER_COUNT], members[TRAINER_COUNT:]
    port = free_port()
    ray.get([member.connect.remote(port, rank) for rank, member in enumerate(members)])
    store = troupe.ray.weight_store(trainers)

    def by_weight_store(version: int) -> list[Any]:
        published = [trainer.publish.remote(store, version) for trainer in trainers]
        return published + [reader.pull.remote(store, version) for reader in readers]

    def by_gloo(_version: int) -> list[Any]:
        return [member.broadcast.remote() for member in members]

    def by_object_store(_version: int) -> list[Any]:
        parts = [trainer.put.remote() for trainer in trainers]
        return [reader.get.remote(*parts) for reader in readers]

    ways = {
        "Weight store": by_weight_store,
        "`full_tensor()` and a gloo broadcast": by_gloo,
        "Object store": by_object_store,
    }
    samples: dict[str, list[float]] = {name: [] for name in ways}
    version = 0
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name, start_calls in ways.items():
            version += 1
            ray.get([trainer.train.remote(version) for trainer in trainers])
            start = time.perf_counter()
            ray.get(start_calls(version))
            samples[name].append(time.perf_counter() - start)
            assert all(ray.get([reader.holds.remote(version) for reader in readers]))
    medians = [statistics.median(seconds[WARM_UP_ROUNDS:]) for seconds in samples.values()]
    print("| way | ms | ratio | first time, ms |\n| --- | ---: | ---: | ---: |")
    for (name, seconds), median in zip(samples.items(), medians, strict=True):
        ratio = median / medians[0]
        print(f"| {name} | {1e3 * median:,.0f} | {ratio:.2f} | {1e3 * seconds[0]:,.0f} |")


if __name__ == "__main__":
    main()
