"""The weight transfer backend, in vLLM's own code but without its GPU parts."""

import importlib.metadata
import re
import site
import sys

import pytest

import ray_cluster
from shell import ROOT, run

VLLM = "vllm==0.36.0"
# Its other requirements are for GPUs or for serving, or are in the environment of the tests.
NEEDED = re.compile(
    "aiohttp|blake3|cachetools|cbor2|compressed-tensors|einops|fastapi|ijson|lark|llguidance|"
    "meteorjson|mistral_common|msgspec|openai|oss-harmony|partial-json-parser|pillow|"
    "prometheus_client|py-cpuinfo|pybase64|pyzmq|sentencepiece|setproctitle|tiktoken|xgrammar"
)
DRIVER = """
    import subprocess, sys
    import ray, troupe.ray

    folder, *worker = sys.argv[1:]

    @ray.remote
    class Trainer:
        def train(self, store):
            import torch, transformers

            sizes = {"vocab_size": 128, "hidden_size": 128, "intermediate_size": 64}
            config = transformers.LlamaConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
            model = transformers.LlamaForCausalLM(config)
            model.save_pretrained(f"{folder}/old")
            for parameter in model.parameters():
                parameter.data += torch.rand_like(parameter)
            model.save_pretrained(f"{folder}/new")
            store.publish(model.state_dict(), 7)

    ray.init()
    with troupe.ray.weight_store([trainer := Trainer.remote()]) as store:
        ray.get(trainer.train.remote(store))
        subprocess.run([*worker, folder, store.address], check=True)
"""


@pytest.fixture
def python_with_vllm():
    folder = ROOT / ".cache" / VLLM.replace("==", "-")
    python = folder / "bin/python"
    if not (folder / "finished").exists():
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        (packages,) = folder.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        install = [python, "-m", "pip", "install", "--no-compile"]
        run(*install, "--no-deps", VLLM, timeout=600)
        (vllm,) = importlib.metadata.distributions(name="vllm", path=[str(packages)])
        run(*install, *filter(NEEDED.match, vllm.requires), timeout=600)
        (folder / "finished").touch()
    return python


@pytest.mark.slow
def test_a_worker_outside_ray_loads_a_version(build, python_with_vllm, tmp_path):
    settings = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}
    worker = [python_with_vllm, ROOT / "tests/python/vllm_worker.py"]
    with ray_cluster.one_node(build) as cluster:
        cluster.python(DRIVER, tmp_path, *worker, env=settings, timeout=400)
