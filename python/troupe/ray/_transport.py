"""The plug-in of Ray Direct Transport. It is one-sided: a thread serves each object's arrays."""

import collections
import dataclasses
import functools
import importlib
import threading
import uuid
from collections.abc import Callable
from typing import Any

import ray
from ray._private.ray_constants import RDT_FETCH_FAIL_TIMEOUT_SECONDS
from ray.actor import ActorHandle
from ray.experimental import (
    CommunicatorMetadata,
    TensorTransportManager,
    TensorTransportMetadata,
    register_tensor_transport,
)
from ray.experimental.rdt.util import transport_manager_info

from troupe import _errors
from troupe._arrays import Kind, dtype_name, kind_of
from troupe.ray import _extraction
from troupe.ray._actors import own_host
from troupe.ray._links import ArrayServer, Link, LinkPool
from troupe.ray._restarts import register_after_restarts
from troupe.ray._rpc import Address, deadline_after
from troupe.ray._support import NAME

_CALL = 'tensor_transport="troupe"'
# Ray aborts a transfer before this, unless the process that started it has gone.
_TIMEOUT = RDT_FETCH_FAIL_TIMEOUT_SECONDS + 5
_MOST_ABORTS = 100_000  # One that comes after its transfer has ended is never claimed.

# On import, which is all that happens in an actor to which Ray itself passes the transport on.
_extraction.install()
register_after_restarts(None)


def register() -> None:
    try:
        register_tensor_transport(NAME, ["cpu", "cuda"], Transport, object)
    except ValueError:  # In a new actor Ray registers it too, on another thread.
        if NAME in transport_manager_info:
            return
        raise
    if ray.is_initialized():
        # Ray takes the actors that exist to know every transport, and they would die of this one.
        ray._private.worker.global_worker.rdt_manager.actor_id_to_transports_registered.clear()


@dataclasses.dataclass
class Location(TensorTransportMetadata):
    address: Address | None = None


@dataclasses.dataclass
class Transfer(CommunicatorMetadata):
    token: str


@dataclasses.dataclass
class _Fetch:
    """Stands for Ray's FetchRequest, which its older versions lack."""

    obj_id: str
    run: Callable[[float], list[Any]]


class _TorchDtype:
    """Arrives as PyTorch's dtype, which Ray compares with buffers, where PyTorch is installed."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _torch_dtype, (self._name,)


def _torch_dtype(name: str) -> Any:
    try:
        return getattr(importlib.import_module("torch"), name)
    except ModuleNotFoundError:
        return _TorchDtype(name)


def _label_of(x: Any) -> Any:
    if kind_of(x) == Kind.torch:
        return tuple(x.shape), _TorchDtype(dtype_name(x.dtype))
    return tuple(x.shape), str(x.dtype)


def _is_on_gpu(x: Any) -> bool:
    if kind_of(x) == Kind.jax:
        return any(device.platform == "gpu" for device in x.devices())
    return kind_of(x) == Kind.cupy or getattr(x, "is_cuda", False)


def _is_fused(arrays: list[Any]) -> bool:
    """Whether they go as one message. On a GPU that would take a copy of them all."""
    return not any(map(_is_on_gpu, arrays))


class Transport(TensorTransportManager):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: ArrayServer | None = None
        self._objects: dict[str, list[Any]] = {}
        self._links = LinkPool()
        self._running: dict[str, Link] = {}  # By the transfer's token, as is the next.
        self._aborted: collections.OrderedDict[str, None] = collections.OrderedDict()

    def tensor_transport_backend(self) -> str:
        return NAME

    @staticmethod
    def is_one_sided() -> bool:
        return True

    @staticmethod
    def can_abort_transport() -> bool:
        return True

    def actor_has_tensor_transport(self, actor: "ActorHandle[Any]") -> bool:
        return True  # Any two processes can connect.

    def extract_tensor_transport_metadata(self, obj_id: str, rdt_object: list[Any]) -> Location:
        if len(rdt_object) == 0:
            return Location([], "cpu")
        with self._lock:
            if self._server is None:
                self._server = ArrayServer(own_host(), self._messages_of)
            self._objects[obj_id] = rdt_object
        device = "cpu" if _is_fused(rdt_object) else "cuda"
        return Location(list(map(_label_of, rdt_object)), device, self._server.address)

    def _find(self, obj_id: str) -> list[Any]:
        if (arrays := self._objects.get(obj_id)) is None:
            raise LookupError("the object has been freed")
        return arrays

    def _messages_of(self, obj_id: str) -> list[Any]:
        arrays = self._find(obj_id)
        return [arrays] if _is_fused(arrays) else arrays

    def garbage_collect(self, obj_id: str, _location: Any, tensors: list[Any]) -> None:
        self._objects.pop(obj_id, None)

    def get_communicator_metadata(
        self, src_actor: "ActorHandle[Any]", dst_actor: "ActorHandle[Any]", backend: Any = None
    ) -> Transfer:
        return Transfer(uuid.uuid4().hex)

    def send_multiple_tensors(self, tensors: list[Any], _location: Any, _transfer: Any) -> None:
        raise _errors.Error(f"{_CALL}: Ray has asked a one-sided transport to send")

    def recv_multiple_tensors(
        self, obj_id: str, location: Any, transfer: Any, target_buffers: list[Any] | None = None
    ) -> list[Any]:
        return self._read(obj_id, location, transfer.token, target_buffers, _TIMEOUT)

    def fetch_multiple_tensors(
        self, obj_id: str, location: Any, transfer: Any, target_buffers: list[Any] | None = None
    ) -> Any:
        """Leaves the work to the next method, which alone is told the time-out of `ray.get`."""
        run = functools.partial(self._read, obj_id, location, transfer.token, target_buffers)
        return _Fetch(obj_id, run)

    def wait_fetch_complete(self, fetch_request: Any, timeout: float = -1) -> list[Any]:
        fetch: _Fetch = fetch_request
        return fetch.run(_TIMEOUT if timeout < 0 else timeout)

    def abort_transport(self, obj_id: str, transfer: Any) -> None:
        with self._lock:
            self._aborted[transfer.token] = None
            if len(self._aborted) > _MOST_ABORTS:
                self._aborted.popitem(last=False)
            if link := self._running.get(transfer.token):
                link.connection.shut_down()

    def _read(
        self, obj_id: str, location: Location, token: str, buffers: list[Any] | None, timeout: float
    ) -> list[Any]:
        def read(link: Link) -> list[Any]:
            with self._lock:
                if token in self._aborted:
                    raise ConnectionAbortedError
                self._running[token] = link
            try:
                if location.tensor_device == "cpu":
                    link.start_read([obj_id], [buffers], deadline)
                    return list(link.finish_read(deadline)[0])
                link.start_read([obj_id], buffers or [None] * len(location.tensor_meta), deadline)
                return link.finish_read(deadline)
            finally:
                with self._lock:
                    del self._running[token]

        if location.address is None:
            return []
        deadline = deadline_after(timeout)
        source = f"the process on {location.address.host} that holds the arrays"
        try:
            if self._server is not None and location.address == self._server.address:
                return self._find(obj_id)
            return self._links.use(location.address, deadline, read)
        except TimeoutError as error:
            raise _errors.TimeoutError(
                f"{_CALL}: {source} has not sent them within {timeout:.3g} s"
            ) from error
        except (OSError, _errors.PeerLostError) as error:
            if token in self._aborted:
                raise _errors.Error(f"{_CALL}: Ray has aborted the transfer") from error
            raise _errors.PeerLostError(
                f"{_CALL}: {source} has died or cannot be reached; return them anew, and try again"
            ) from error
        except (LookupError, _errors.Error) as error:
            raise _errors.Error(f"{_CALL}: the transfer has failed: {error}") from error
