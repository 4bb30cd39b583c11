"""A Ray driver that lacks Troupe, and has Ray install it from the wheels in a folder."""

import importlib.util
import sys

import ray


@ray.remote(num_cpus=0)
class Member:
    def total(self):
        import numpy as np

        import troupe

        return troupe.world().allreduce(np.ones(1 << 18))[-1].item()


@ray.remote(num_cpus=0)
def use_troupe():
    import troupe.ray

    members = [Member.remote() for _ in range(2)]
    troupe.ray.form_world(members)
    print_size = "import troupe; print(troupe.world().size, 'ranks')"
    troupe.ray.run([sys.executable, "-c", print_size], ranks=2)
    return ray.get([member.total.remote() for member in members])


assert importlib.util.find_spec("troupe") is None
pip = {"packages": ["troupe-mpi"], "pip_install_options": ["--no-index", "-f", sys.argv[1]]}
ray.init(
    address="local",
    num_cpus=2,
    num_gpus=0,
    resources={"TPU": 0},
    include_dashboard=False,
    runtime_env={"pip": pip},
    _node_ip_address="127.0.0.1",
)
print(ray.get(use_troupe.remote()))
