"""Keeping the name "troupe" known in an actor that Ray restarts.

Ray registers a transport once for each actor, and a backend never. A new process of the actor runs
nothing of ours before its first method, but it does unpickle the record of its class that Ray keeps
in the key-value store. So the registration is added to that record.
"""

import pickle
from typing import Any

import ray
from ray._private import state
from ray._private.function_manager import make_function_table_key
from ray._private.ray_constants import KV_NAMESPACE_FUNCTION_TABLE
from ray._raylet import PythonFunctionDescriptor  # type: ignore[attr-defined]
from ray.core.generated.gcs_pb2 import ActorTableData  # type: ignore[attr-defined]
from ray.experimental import internal_kv

# As text, since other actors of the class may run where Troupe is not installed.
_OPENING = """
import contextlib, ray
worker = ray._private.worker.global_worker
is_actor = worker.mode == ray.WORKER_MODE and not worker.actor_id.is_nil()
if is_actor and ray._private.state.actors(worker.actor_id.hex())["NumRestarts"]:
    with contextlib.suppress(ImportError):
        from troupe.ray._register import register_here
"""


class _Script:
    """Runs when it is unpickled."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (self._source, {})


def _facts_of(actor_id: str) -> Any:
    accessor = state.state._connect_and_get_accessor()
    record = accessor.get_actor_info(ray.ActorID(bytes.fromhex(actor_id)))
    return ActorTableData.FromString(record or b"")


def has_died(actor_id: str) -> bool:
    """For good. An actor that Ray has yet to register has not."""
    return bool(_facts_of(actor_id).state == ActorTableData.DEAD)


def has_restarted(actor_id: str) -> bool:
    return bool(_facts_of(actor_id).num_restarts)


def register_after_restarts(timeout: float | None) -> None:
    """Does nothing outside an actor that may restart. With None, an earlier timeout stands."""
    if ray._private.worker.global_worker.mode != ray.WORKER_MODE:
        return
    context = ray.get_runtime_context()
    if not ((own_id := context.get_actor_id()) and (facts := _facts_of(own_id)).max_restarts):
        return
    maker = facts.function_descriptor.python_function_descriptor
    class_id = PythonFunctionDescriptor(
        maker.module_name, maker.function_name, maker.class_name, maker.function_hash
    ).function_id
    key = make_function_table_key(b"ActorClass", context.worker.current_job_id, class_id.binary())
    record = internal_kv._internal_kv_get(key, namespace=KV_NAMESPACE_FUNCTION_TABLE)
    argument = "" if timeout is None else f"float('{float(timeout)}')"
    source = f"{_OPENING}        register_here({argument})\n"
    if record is None or (_OPENING if timeout is None else source).encode() in record:
        return
    record = pickle.dumps(pickle.loads(record) | {"troupe": _Script(source)})
    internal_kv._internal_kv_put(key, record, namespace=KV_NAMESPACE_FUNCTION_TABLE)
