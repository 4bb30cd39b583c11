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
