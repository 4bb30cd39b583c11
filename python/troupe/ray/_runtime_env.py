"""A runtime environment whose workers have Troupe as their MPI before they load any user's code.

It holds no path. Each worker runs a set-up hook, which finds Troupe wherever that node has it.
"""

import base64
import copy
import json
import os
import pickle
from collections.abc import Mapping
from typing import Any

import ray
from ray import cloudpickle
from ray._private.ray_constants import WORKER_PROCESS_SETUP_HOOK_ENV_VAR as _HOOK_VARIABLE
from ray._private.runtime_env.setup_hook import load_and_execute_setup_hook

from troupe import _core, _mpi4py
from troupe._errors import Error

# Ray acts on the field "worker_process_setup_hook" only for a whole job, by turning it into a
# variable. The variable works for a single actor too.
_OWN_HOOK = f"{__name__}.prepare_worker"
# A worker has just one hook, so ours runs the user's, which this holds as a pickle.
_USERS_HOOK_VARIABLE = "_TROUPE_USERS_SETUP_HOOK"


def runtime_env(base: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Makes a runtime environment in which an actor's file may import mpi4py at the top.

    The file may also load libraries that were built for MPICH or Intel MPI. They all get Troupe,
    and the first world that the actor joins is their `MPI_COMM_WORLD`. Pass the result as
    `runtime_env` to `ray.init`, `ray.remote` or an actor's `options`.

    If the caller has neither imported `mpi4py.MPI` nor set `MPI4PY_LIBMPI`, its own mpi4py will
    load Troupe too. So it can import the actor's file where no other MPI is installed.

    Args:
        base: A runtime environment of your own to add to, which is not changed. Its
            `worker_process_setup_hook`, or else the job's, runs after Troupe's.

    Returns:
        A new runtime environment, as a dictionary.
    """
    if not isinstance(base, Mapping | None):
        raise TypeError(f"runtime_env: base is {base!r}, but must be a dictionary or None")
    merged = {key: copy.copy(value) for key, value in (base or {}).items()}
    variables = merged["env_vars"] = dict(merged.get("env_vars") or {})
    # A running job's environment names a function in the field, but only the variable finds it.
    in_field, in_variable = (
        merged.pop("worker_process_setup_hook", None),
        variables.get(_HOOK_VARIABLE),
    )
    hook = in_field if in_variable in (None, _OWN_HOOK) else in_variable
    if hook is not None:
        if not isinstance(hook, str) and not callable(hook):
            raise TypeError(
                f"runtime_env: worker_process_setup_hook is {hook!r}, but must be a function or "
                "its full name"
            )
        pickled = cloudpickle.dumps(hook)  # type: ignore[no-untyped-call]
        variables[_USERS_HOOK_VARIABLE] = base64.b64encode(pickled).decode()
    variables[_HOOK_VARIABLE] = _OWN_HOOK
    _mpi4py.lead_to_troupe_unless_chosen()
    return merged


def prepare_worker() -> None:
    _mpi4py.lead_to_troupe()
    _mpi4py.defer_initialization()
    pickled = os.environ.get(_USERS_HOOK_VARIABLE)
    hook = pickle.loads(base64.b64decode(pickled)) if pickled else _hook_of_job()
    if callable(hook):
        hook()
    elif hook not in (None, _OWN_HOOK) and (failure := load_and_execute_setup_hook(hook)):
        raise Error(failure)
    # Having begun to join a world, the process is an actor to the library. So an MPI call that
    # comes too early returns an error, and does not end it.
    _core.Member(False).leave(0)


def _hook_of_job() -> str | None:
    """An actor's own runtime environment has hidden it."""
    worker: Any = ray._private.worker.global_worker
    job = worker.core_worker.get_job_config()
    environment = json.loads(job.runtime_env_info.serialized_runtime_env or "{}")
    hook: str | None = environment.get("env_vars", {}).get(_HOOK_VARIABLE)
    return hook
