import pytest
import ray

import troupe
from troupe.ray import form_world


def test_a_world_of_actors_needs_no_master_and_no_import(hire, start):
    def total():
        import torch.distributed

        torch.distributed.init_process_group("troupe")
        torch.distributed.all_reduce(x := torch.tensor(1 + torch.distributed.get_rank()))
        torch.distributed.destroy_process_group()
        return x.item()

    actors = hire(2)
    with form_world(actors):
        assert ray.get(start(actors, total), timeout=60) == [3, 3]


def test_the_call_that_makes_the_first_group_is_checked_for_skips(hire, tmp_path):
    class Trainer:
        def step(self, rank, batch):
            import torch.distributed

            import troupe.torch  # noqa: F401

            if not torch.distributed.is_initialized():
                torch.distributed.init_process_group(
                    "troupe", f"file://{tmp_path}/store", rank=rank, world_size=2
                )
            torch.distributed.all_reduce(x := torch.tensor(int(batch)))
            return x.item()

    good, bad = hire(2, Trainer)
    first = good.step.remote(0, 1)
    bad.step.remote(1, "a bad batch")
    bad.step.remote(1, 100)
    with pytest.raises(RuntimeError, match=r"rank 1 has skipped .*a bad batch"):
        ray.get(first, timeout=60)


def test_a_gloo_group_has_a_communicator_that_serves_mpi(hire, tmp_path):
    def train(_self, rank):
        import torch.distributed

        totals = []
        for turn in range(2):
            store = f"file://{tmp_path}/store{turn}"
            torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
            comm = troupe.torch.world()
            totals += [int(comm.allreduce(1)), comm.mpi4py().allreduce(1)]
            torch.distributed.destroy_process_group()
        return totals

    calls = [actor.__ray_call__.remote(train, rank) for rank, actor in enumerate(hire(2))]
    assert ray.get(calls, timeout=120) == [[2] * 4] * 2
