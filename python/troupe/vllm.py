"""vLLM's weight transfer backend "troupe", which loads a model from a weight store.

vLLM imports this in each of its processes, through the package's entry point.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

from vllm.distributed.weight_transfer import WeightTransferEngine, WeightTransferEngineFactory
from vllm.distributed.weight_transfer.base import WeightTransferInitInfo, WeightTransferUpdateInfo

from troupe._errors import Error

if TYPE_CHECKING:
    from troupe.ray import WeightStore


@dataclasses.dataclass
class InitInfo(WeightTransferInitInfo):  # type: ignore[misc]
    store: str = dataclasses.field(repr=False)  # Its `address`.


@dataclasses.dataclass
class UpdateInfo(WeightTransferUpdateInfo):  # type: ignore[misc]
    version: int  # An exact one, since all of an engine's workers must load the same.
    timeout: float | None = None


class Engine(WeightTransferEngine[InitInfo, UpdateInfo]):  # type: ignore[misc]
    init_info_cls = InitInfo
    update_info_cls = UpdateInfo
    model: Any
    _store: "WeightStore | None" = None

    def init_transfer_engine(self, init_info: InitInfo) -> None:
        from troupe.ray import WeightStore  # Only now, as vLLM does not need Ray.

        self._store = WeightStore(init_info.store)

    def start_weight_update(self) -> None:
        from vllm.model_executor.model_loader.reload import start_reload

        start_reload(self.model)

    def receive_weights(self, update_info: UpdateInfo) -> None:
        if self._store is None:
            raise Error(
                'update_weights: call init_weight_transfer_engine with {"store": ...} first'
            )
        self.model.load_weights(self._store.items(update_info.version, timeout=update_info.timeout))

    def finish_weight_update(self) -> None:
        from vllm.model_executor.model_loader.reload import finish_reload

        finish_reload(self.model, self.model_config, self.device)

    def shutdown(self) -> None:
        self._store = None


def register() -> None:
    WeightTransferEngineFactory.register_engine("troupe", Engine)
