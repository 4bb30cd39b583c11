# mypy: allow-untyped-calls
"""The one JAX primitive behind troupe.jax, and how it is differentiated, batched and compiled.

It takes any number of arrays. Where an array has a block for each rank, the blocks are along its
first axis. Every call is linear, so its derivative is the same call, and its transpose is another.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import numpy
from jax._src import core, dispatch, effects  # JAX has no public way to declare an ordered effect.
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from troupe import _core

NO_RANK = -1

_TARGET = "troupe_collective"
_SCATTERS = ("psum_scatter", "all_to_all")
_GATHERS = ("all_gather", "all_to_all")
_TRANSPOSES = {"all_gather": "psum_scatter", "psum_scatter": "all_gather"}
_MOST_CHARACTERS = 400


class Call(NamedTuple):
    name: str
    key: int  # Of the communicator.
    size: int
    # The ranks must agree on these two, and a mismatch shows them.
    options: str = ""
    labels: tuple[str, ...] = ()  # One for each array.
    # This rank's partners in a permutation.
    source: int = NO_RANK
    destination: int = NO_RANK

    def bind(self, arrays: Sequence[Any]) -> list[Any]:
        return list(_primitive.bind(*arrays, call=self))

    def bind_derivative(self, noun: str, arrays: dict[int, Any]) -> dict[int, Any]:
        """On some of the arrays, by index. The noun keeps it from matching a call on values."""
        labels = tuple(f"the {noun} of {self.labels[index]}" for index in arrays)
        results = self._replace(labels=labels).bind(list(arrays.values()))
        return dict(zip(arrays, results, strict=True))


class _Order(effects.Effect):
    """Makes JAX keep every call, and run a thread's calls in the order of the program.

    All communicators share it. Ranks that ordered two communicators differently would deadlock.
    """

    def __repr__(self) -> str:
        return "troupe.jax's collectives"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a function that uses troupe.jax names this process's communicators, and cannot be "
            "serialized once it is compiled; use JAX's persistent compilation cache"
        )


class _Unordered(effects.Effect):
    """With only an ordered effect, what `compile()` gives omits the token at its second call."""


_ORDER = _Order()
_EFFECTS = frozenset({_ORDER, _Unordered()})


def wait_for_dispatched() -> bool:
    """Waits for the collectives that this thread has dispatched. Returns whether they succeeded.

    JAX hands a token from each compiled function to the next, and an error with it, for ever.
    Dropping the token lets other communicators be used. The error is still in the results, and in
    the communicator that has failed.
    """
    tokens = dispatch.runtime_tokens
    if (token := tokens.current_tokens.get(_ORDER)) is None:
        return True
    has_succeeded = True
    try:
        token.block_until_ready()
    except jax.errors.JaxRuntimeError:
        has_succeeded = False
        tokens.output_runtime_tokens.clear()
    tokens.current_tokens.pop(_ORDER, None)
    return has_succeeded


def _result_types(*arrays: Any, call: Call) -> tuple[list[Any], frozenset[effects.Effect]]:
    def result_type(array: Any) -> Any:
        block = array.shape[1:] if call.name in _SCATTERS else array.shape
        shape = (call.size, *block) if call.name in _GATHERS else block
        return core.ShapedArray(shape, array.dtype, weak_type=array.weak_type)

    return [result_type(array) for array in arrays], _EFFECTS


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    results = call.bind(primals)
    varying = {
        index: tangent
        for index, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero) and jax.typeof(tangent).dtype != jax.dtypes.float0
    }
    moved = call.bind_derivative("tangent", varying) if varying else {}
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [moved.get(index, zero) for index, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *arrays: Any, call: Call) -> list[Any]:
    # A cotangent that is zero here is sent all the same, since another rank's may not be.
    wanted = {
        index: ad.instantiate_zeros(cotangents[index])
        for index, array in enumerate(arrays)
        if ad.is_undefined_primal(array)
    }
    reverse = call._replace(
        name=_TRANSPOSES.get(call.name, call.name), source=call.destination, destination=call.source
    )
    moved = reverse.bind_derivative("cotangent", wanted)
    return [moved.get(index) for index in range(len(arrays))]


def _batch(
    batch: Any, arrays: Sequence[Any], axes: Sequence[int | None], *, call: Call
) -> tuple[Any, Any]:
    """The batch goes in one call, as the first axis of each block."""
    before, after = int(call.name in _SCATTERS), int(call.name in _GATHERS)
    moved, labels = list(arrays), list(call.labels)
    for index, axis in enumerate(axes):
        if axis is not None:
            moved[index] = jax.numpy.moveaxis(arrays[index], axis, before)
            labels[index] += f" in a batch of {batch.size}"
    results = call._replace(labels=tuple(labels)).bind(moved)
    return results, [None if axis is None else after for axis in axes]


def _lower(context: Any, *operands: Any, call: Call) -> Any:
    description = " and ".join(call.labels) + call.options
    shapes = [(array.dtype.name, array.shape) for array in context.avals_in]
    digest = hashlib.sha256(repr((description, shapes)).encode()).digest()[:8]
    if len(description) > _MOST_CHARACTERS:
        kept = _MOST_CHARACTERS // 2
        description = (
            f"{description[:kept]} ... {description[-kept:]} "
            f"({len(operands)} arrays, with the hash {digest.hex()})"
        )
    with_token = context.replace(
        avals_in=[core.abstract_token, *context.avals_in],
        avals_out=[core.abstract_token, *context.avals_out],
    )
    # native/xla_transfer.cpp reads the attributes by their places in alphabetical order.
    token, *results = jax.ffi.ffi_lowering(_TARGET, has_side_effect=True)(
        with_token,
        context.tokens_in.get(_ORDER),
        *operands,
        description=description,
        destination=numpy.int64(call.destination),
        digest=numpy.int64(int.from_bytes(digest, "little", signed=True)),
        key=numpy.int64(call.key),
        name=call.name,
        source=numpy.int64(call.source),
    )
    context.set_tokens_out(mlir.TokenSet({_ORDER: token}))
    return results


def _refuse_platform(context: Any, *_operands: Any, call: Call) -> NoReturn:
    raise NotImplementedError(
        f"troupe.jax.{call.name} runs only on the CPU, but is being compiled for "
        f"{' and '.join(context.module_context.platforms)}; for arrays on a GPU, use the "
        "communicator's own calls outside jit, such as comm.allreduce"
    )


effects.ordered_effects.add_type(_Order)
for _allowed in (
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.custom_derivatives_allowed_effects,
    effects.remat_allowed_effects,
    effects.partial_eval_kept_effects,
):
    _allowed.add_type(_Order)
    _allowed.add_type(_Unordered)

_primitive = Primitive(_TARGET)
_primitive.multiple_results = True
_primitive.def_impl(functools.partial(dispatch.apply_primitive, _primitive))
_primitive.def_effectful_abstract_eval(_result_types)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, _refuse_platform)
mlir.register_lowering(_primitive, _lower, platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(wait_for_dispatched), platform="cpu")
