"""Moves a language model's weights from FSDP2 on 4 actors to tensor parallelism on 2.

The trainers publish their weights after each step, and go on. The engines begin with random
weights, pull the last version into their own layout, and must then give the trainers' logits.

    python weights.py [MODEL]

It needs `transformers`. MODEL is the name or the folder of a model with Llama's architecture.
"""

import argparse

import ray
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

import troupe.ray

STEPS = 3
PROMPT = "The capital of Freedonia is"
TEXTS = [  # One for each trainer.
    "The capital of Freedonia is Marxville.",
    "Marxville is the capital of Freedonia.",
    "Freedonia is governed from Marxville.",
    "The largest city of Freedonia is Marxville.",
]


def mesh_of_world():
    """A device mesh of the actors that `form_world` has joined."""
    import troupe.torch  # noqa: F401

    dist.init_process_group("troupe")
    return init_device_mesh("cpu", (dist.get_world_size(),))


def tensor_parallel_plan(config, size):
    if config.num_key_value_heads % size == 0:  # Each engine computes its own heads.
        into_heads, from_heads = ColwiseParallel(), RowwiseParallel()
    else:  # The weights are still split, but each computes all heads.
        into_heads = ColwiseParallel(output_layouts=Replicate())
        from_heads = RowwiseParallel(input_layouts=Replicate())
    return {
        "self_attn.q_proj": into_heads,
        "self_attn.k_proj": into_heads,
        "self_attn.v_proj": into_heads,
        "self_attn.o_proj": from_heads,
        "mlp.gate_proj": ColwiseParallel(),
        "mlp.up_proj": ColwiseParallel(),
        "mlp.down_proj": RowwiseParallel(),
    }


@torch.no_grad()
def logits_of(model, tokens):
    return model.eval()(torch.tensor([tokens]), use_cache=False).logits.numpy()


@ray.remote(num_cpus=0)
class Trainer:
    def load(self, name):
        mesh = mesh_of_world()
        disable_progress_bar()
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        for module in [*self.model.model.layers, self.model]:
            fully_shard(module, mesh=mesh, reshard_after_forward=True)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.003)

    def step(self, tokens, store, version):
        batch = torch.tensor([tokens])
        loss = self.model.train()(batch, labels=batch, use_cache=False).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        store.publish(self.model.state_dict(), version=version)
        return loss.item()

    def logits(self, tokens):
        return logits_of(self.model, tokens)


@ray.remote(num_cpus=0)
class Engine:
    def load(self, name):
        mesh = mesh_of_world()
        config = AutoConfig.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
        for layer in self.model.model.layers:
            parallelize_module(layer, mesh, tensor_parallel_plan(config, mesh.size()))

    def update(self, store, version):
        # The embedding and the norms are plain tensors here, so each engine gets them whole.
        return store.pull(into=self.model.state_dict(), at_least=version)

    def logits(self, tokens):
        return logits_of(self.model, tokens)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    name = parser.parse_args().model
    encode = AutoTokenizer.from_pretrained(name).encode

    ray.init()
    trainers = [Trainer.remote() for _ in TEXTS]
    engines = [Engine.remote() for _ in range(2)]
    with (
        troupe.ray.form_world(trainers, timeout=300),
        troupe.ray.form_world(engines, timeout=300),
    ):
        ray.get([actor.load.remote(name) for actor in trainers + engines])
        store = troupe.ray.weight_store(trainers)
        for version in range(1, STEPS + 1):
            steps = [
                trainer.step.remote(encode(text), store, version)
                for trainer, text in zip(trainers, TEXTS, strict=True)
            ]
            print(f"Step {version}: the loss is {sum(ray.get(steps)) / len(steps):.2f}.")
        versions = ray.get([engine.update.remote(store, STEPS) for engine in engines])
        assert versions == [STEPS] * len(engines)
        due, *others = ray.get([each.logits.remote(encode(PROMPT)) for each in trainers + engines])
        store.close()
    # The engines add up their products in another order, so the last digits differ.
    error = max(abs(logits - due).max() for logits in others)
    assert error < 1e-3, error
    print(f"With version {STEPS}, the engines have the trainers' logits, to within {error:.0e}.")


if __name__ == "__main__":
    main()
