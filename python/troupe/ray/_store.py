"""Ray's internal key-value store, which the whole cluster shares."""

import ray
from ray.experimental import internal_kv

from troupe._errors import Error
from troupe._stores import Store

_NAMESPACE = b"troupe"


class RayStore(Store):
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def set(self, key: str, value: str) -> None:
        internal_kv._internal_kv_put(self._whole(key), value, overwrite=True, namespace=_NAMESPACE)

    def get(self, key: str) -> bytes | None:
        value: bytes | None = internal_kv._internal_kv_get(self._whole(key), namespace=_NAMESPACE)
        return value

    def delete(self, key: str) -> None:
        internal_kv._internal_kv_del(self._whole(key), namespace=_NAMESPACE)

    def _whole(self, key: str) -> bytes:
        return (self._prefix + key).encode()


def in_namespace(call: str) -> RayStore:
    """Keeps jobs apart as Ray does their named actors: unless they share a namespace."""
    if not ray.is_initialized():
        raise Error(f"{call}: the store is Ray's, but Ray is not connected; call ray.init first")
    return RayStore(f"namespace/{ray.get_runtime_context().namespace}/")
