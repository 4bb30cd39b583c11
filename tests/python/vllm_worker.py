"""Usage: vllm_worker.py FOLDER ADDRESS. Updates a model of vLLM's own from a store.

vLLM's compiled kernels are for GPUs, so the model is loaded on the CPU and is never run.
"""

import sys

import torch
from vllm.config import DeviceConfig, ModelConfig, VllmConfig, set_current_vllm_config
from vllm.config.weight_transfer import WeightTransferConfig
from vllm.distributed import init_distributed_environment, initialize_model_parallel
from vllm.distributed.weight_transfer import WeightTransferEngineFactory
from vllm.model_executor.layers import utils, vocab_parallel_embedding
from vllm.model_executor.model_loader import get_model
from vllm.platforms.cpu import CpuPlatform

import troupe.vllm

folder, address = sys.argv[1:]
CpuPlatform.check_and_update_config = lambda *_: None
for module in utils, vocab_parallel_embedding:
    module.dispatch_cpu_unquantized_gemm = lambda *_, **__: None
torch.accelerator.synchronize = lambda: None
troupe.vllm.register()


def configure(checkpoint):
    model = ModelConfig(f"{folder}/{checkpoint}", skip_tokenizer_init=True, dtype="bfloat16")
    return VllmConfig(model_config=model, device_config=DeviceConfig("cpu"))


with set_current_vllm_config(config := configure("old")):
    init_distributed_environment(1, 0, f"file://{folder}/rendezvous", 0, "gloo")
    initialize_model_parallel()
    model = get_model(vllm_config=config)
    before = {name: tensor.clone() for name, tensor in model.named_parameters()}
    engine = WeightTransferEngineFactory.create_engine(
        WeightTransferConfig(backend="troupe"), config, torch.device("cpu"), model
    )
    engine.init_transfer_engine(engine.parse_init_info({"store": address}))
    engine.start_weight_update()
    engine.update_weights({"version": 7})
    engine.finish_weight_update()
with set_current_vllm_config(config := configure("new")):
    expected = dict(get_model(vllm_config=config).named_parameters())

assert any("qkv_proj" in name for name in expected)
for name, tensor in model.named_parameters():
    assert tensor.equal(expected[name]), name
    assert not tensor.equal(before[name]), name
