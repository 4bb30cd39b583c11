"""The plug-in of Ray Direct Transport."""

import dataclasses
import uuid
from typing import Any

import numpy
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

from troupe._arrays import Kind, kind_of
from troupe._core import Communicator
from troupe._errors import Error, TimeoutError
from troupe.ray import _extraction
from troupe.ray._links import Links
from troupe.ray._restarts import register_after_restarts
from troupe.ray._support import NAME

# Ray aborts a transfer before this, unless the process that started it has gone.
_TIMEOUT = RDT_FETCH_FAIL_TIMEOUT_SECONDS + 5
_RECEIPT = numpy.empty(0)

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
class Transfer(CommunicatorMetadata):
    source: str
    destination: str
    token: str

    @property
    def tag(self) -> int:
        """Its own, so that it takes nothing that was meant for one that has been given up."""
        return int(self.token[-7:], 16)


def _is_on_gpu(x: Any) -> bool:
    if kind_of(x) == Kind.jax:
        return any(device.platform == "gpu" for device in x.devices())
    return kind_of(x) == Kind.cupy or getattr(x, "is_cuda", False)


class Transport(TensorTransportManager):
    def __init__(self) -> None:
        self._links = Links(_TIMEOUT)

    def tensor_transport_backend(self) -> str:
        return NAME

    @staticmethod
    def is_one_sided() -> bool:
        return False

    @staticmethod
    def can_abort_transport() -> bool:
        return True

    def actor_has_tensor_transport(self, actor: "ActorHandle[Any]") -> bool:
        return True  # Any two actors can connect.

    def extract_tensor_transport_metadata(
        self, obj_id: str, rdt_object: list[Any]
    ) -> TensorTransportMetadata:
        # The dtypes go by name, so that the driver need not import their frameworks.
        labels: list[Any] = [(tuple(x.shape), str(x.dtype)) for x in rdt_object]
        return TensorTransportMetadata(
            labels, "cuda" if any(map(_is_on_gpu, rdt_object)) else "cpu"
        )

    def get_communicator_metadata(
        self, src_actor: "ActorHandle[Any]", dst_actor: "ActorHandle[Any]", backend: Any = None
    ) -> Transfer:
        return Transfer(src_actor._actor_id.hex(), dst_actor._actor_id.hex(), uuid.uuid4().hex)

    def send_multiple_tensors(self, tensors: list[Any], _labels: Any, transfer: Any) -> None:
        def send(pair: Communicator) -> None:
            for x in tensors:
                pair.send(x, 1 - pair.rank, transfer.tag, timeout=_TIMEOUT)
            # A small send succeeds even if the other side has just closed the link.
            pair.recv(1 - pair.rank, transfer.tag, out=_RECEIPT, timeout=_TIMEOUT)

        if tensors:
            self._links.run_or_postpone(transfer.token, transfer.source, transfer.destination, send)

    def recv_multiple_tensors(
        self, obj_id: str, labels: Any, transfer: Any, target_buffers: list[Any] | None = None
    ) -> list[Any]:
        def receive_one(pair: Communicator, out: Any) -> Any:
            try:
                return pair.recv(1 - pair.rank, transfer.tag, out=out, timeout=_TIMEOUT)
            except TimeoutError:
                raise
            except (Error, MemoryError) as error:
                return error

        # Ray aborts nothing for a failed receive, so the sender has to be seen through to the end.
        def receive(pair: Communicator) -> list[Any]:
            outcomes = [receive_one(pair, out) for out in outputs]
            pair.send(_RECEIPT, 1 - pair.rank, transfer.tag, timeout=_TIMEOUT)
            return outcomes

        if not (outputs := target_buffers or [None] * len(labels.tensor_meta)):
            return []
        outcomes = self._links.run(transfer.token, transfer.destination, transfer.source, receive)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def garbage_collect(self, obj_id: str, _labels: Any, tensors: list[Any]) -> None:
        """Nothing is kept for an object."""

    def abort_transport(self, obj_id: str, transfer: Any) -> None:
        self._links.abort(transfer.token)
