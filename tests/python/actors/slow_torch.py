import pytest
import ray

from troupe.ray import form_world


def test_a_world_of_actors_needs_no_master(hire, start):
    def total():
        import torch.distributed

        import troupe.torch  # noqa: F401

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
