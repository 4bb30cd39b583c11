"""troupe.ray.runtime_env beside a user's own set-up hooks. Each case needs a job of its own."""

import subprocess
import sys

import pytest

DRIVER = """
import os, ray, troupe.ray

def hook():
    os.environ["HOOKED"] = "by the user"

own = {{"env_vars": {{"KEPT": "yes"}}, "worker_process_setup_hook": hook}}
job, actor = {environments}
ray.init(runtime_env=job)
from mpi4py import MPI

@ray.remote(num_cpus=0, runtime_env=actor)
class Member:
    def tell(self):
        return MPI.COMM_WORLD.allreduce(1), os.environ["KEPT"], os.environ["HOOKED"]

assert MPI.Get_library_version().startswith("Troupe")
members = [Member.remote() for _ in range(2)]
troupe.ray.form_world(members)
assert ray.get([member.tell.remote() for member in members]) == [(2, "yes", "by the user")] * 2
"""


@pytest.mark.parametrize(
    "environments",
    [
        "troupe.ray.runtime_env(own), None",
        "own, troupe.ray.runtime_env()",
        "None, troupe.ray.runtime_env(troupe.ray.runtime_env(own))",
    ],
)
def test_a_users_hook_runs_too(environments):
    source = DRIVER.format(environments=environments)
    subprocess.run([sys.executable, "-c", source], check=True, timeout=90)
