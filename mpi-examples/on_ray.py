"""Starts a Ray cluster on this machine, and runs an MPI program on it in both ways.

Usage: python on_ray.py PROGRAM [ARGUMENT...]
"""

import os
import subprocess
import sys

import ray

import troupe.ray

command = sys.argv[1:]
cluster = ray.init(
    address="local",
    num_cpus=4,
    num_gpus=0,
    resources={"TPU": 0},
    include_dashboard=False,
    logging_level="error",
)

print(f"\n>>> troupe.ray.run({command}, ranks=4)", flush=True)
troupe.ray.run(command, ranks=4)

print("\n$ mpirun --ray -n 4", *command, flush=True)
os.environ["RAY_ADDRESS"] = cluster.address_info["gcs_address"]
subprocess.run(["mpirun", "--ray", "-n", "4", *command], check=True)
