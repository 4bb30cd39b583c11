"""Lets MPI code in an actor spawn on the actor's cluster.

Such a process has no launcher, so the library starts an `mpirun --ray` for it. That one's broker is
a new driver, and finds in the environment what it needs.
"""

import json
import os
import sys

import ray

CLUSTER_VARIABLE = "_TROUPE_RAY_CLUSTER"


def show_cluster_to_library() -> None:
    if CLUSTER_VARIABLE in os.environ:
        return
    context = ray.get_runtime_context()
    os.environ.setdefault("TROUPE_PYTHON", sys.executable)
    os.environ[CLUSTER_VARIABLE] = json.dumps(
        {"address": context.gcs_address, "runtime_env": dict(context.runtime_env)}
    )
