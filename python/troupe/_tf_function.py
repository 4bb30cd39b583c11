"""A communicator's calls inside tf.function.

Each becomes a tf.py_function that makes the same call on eager tensors. That op is stateful, so
TensorFlow never prunes it, and runs such ops in the order of the program.
"""

import importlib
from typing import Any

from troupe._core import Communicator
from troupe._errors import MismatchError

tf: Any = importlib.import_module("tensorflow")

# As in native/module.cpp. Each ends with `timeout` too.
_PARAMETERS = {
    "send": "x dest tag",
    "recv": "source tag out",
    "sendrecv": "x dest source tag out",
    "barrier": "",
    "bcast": "x root out",
    "scatter": "x root out",
    "gather": "x root concat out",
    "allgather": "x concat out",
    "alltoall": "x out",
    "reduce": "x op root out",
    "allreduce": "x op out",
    "reduce_scatter": "x op out",
}
_MAY_BE_TENSORS = ("dest", "source", "tag")


def add_to_graph(comm: Communicator, call: str, values: tuple[Any, ...]) -> Any:
    """Gives the call's symbolic result, or NotImplemented if it should be made at once."""
    if tf.executing_eagerly():  # In tf.init_scope.
        return NotImplemented
    if call not in _PARAMETERS:
        if call.removeprefix("i") in _PARAMETERS:
            raise TypeError(f"{call}: a graph cannot hold a request; in tf.function use {call[1:]}")
        return NotImplemented
    options = dict(zip([*_PARAMETERS[call].split(), "timeout"], values, strict=True))
    out = options.pop("out", None)
    inputs = {"x": _map(tf.convert_to_tensor, options.pop("x"))} if "x" in options else {}
    for name in [name for name, value in options.items() if tf.is_tensor(value)]:
        if name not in _MAY_BE_TENSORS:
            raise TypeError(f"{call}: {name} is a tensor, but must be known as the graph is traced")
        inputs[name] = tf.convert_to_tensor(options.pop(name))
    specs = _result_specs(comm, call, inputs.get("x"), out, options)
    symbols = _leaves(inputs)
    inputs = _map(lambda _symbol: True, inputs)  # The graph must not refer to itself.

    def run(*tensors: Any) -> list[Any]:
        given = _fill(inputs, tensors)
        given |= {name: int(given[name]) for name in _MAY_BE_TENSORS if name in given}
        return _checked(call, getattr(comm, call)(**given, **options), specs)

    dtypes = [spec.dtype for spec in _leaves(specs)]
    results = tf.py_function(run, symbols, dtypes, name=f"troupe_{call}")
    if not dtypes:
        return specs
    for result, spec in zip(results, _leaves(specs), strict=True):
        result.set_shape(spec.shape)
    return _fill(specs, map(tf.stop_gradient, results))


def _result_specs(comm: Communicator, call: str, x: Any, out: Any, options: dict[str, Any]) -> Any:
    """The result, with a tf.TensorSpec in place of each tensor."""
    if not all(isinstance(leaf, tf.TensorSpec) for leaf in _leaves(out)):
        raise TypeError(
            f"{call}: in tf.function, out can only describe the result with tf.TensorSpec; "
            "leave it off, and assign the result"
        )
    if call in ("send", "barrier"):
        return None
    if call in ("gather", "reduce") and options["root"] != comm.rank:
        return None
    if out is not None:
        return out
    if x is None:
        raise TypeError(
            f"{call}: a graph must know the dtype of what it receives; in tf.function pass "
            "out=tf.TensorSpec(shape, dtype), or a tree of those"
        )

    def specs_of(tree: Any, change: Any = list) -> Any:
        def spec_of(leaf: Any) -> Any:
            is_known = leaf.shape.rank is not None
            return tf.TensorSpec(change(leaf.shape.as_list()) if is_known else None, leaf.dtype)

        return _map(spec_of, tree)

    def any_length(shape: list[int | None]) -> list[int | None]:
        return [None, *shape[1:]] if shape else []

    def one_part(shape: list[int | None]) -> list[int | None] | None:
        if not shape or shape[0] is None:
            return None  # Even the number of its axes depends on that length.
        return shape[1:] if shape[0] == comm.size else [shape[0] // comm.size, *shape[1:]]

    if call in ("gather", "allgather"):
        return specs_of(x, any_length if options["concat"] else lambda shape: [comm.size, *shape])
    if call not in ("scatter", "reduce_scatter", "alltoall"):
        return specs_of(x)
    if not isinstance(x, list) and type(x) is not tuple:
        return specs_of(x, list if call == "alltoall" else one_part)
    if len(x) != comm.size:
        raise ValueError(
            f"{call}: x has {len(x)} parts, but must have one for each of the {comm.size} ranks"
        )
    if call == "alltoall":
        return [specs_of(x[comm.rank], any_length)] * comm.size
    return specs_of(x[comm.rank])


def _checked(call: str, result: Any, specs: Any) -> list[Any]:
    """The tensors of the result. TensorFlow takes the static shapes on trust."""
    result = _map(tf.convert_to_tensor, result)
    tensors = _leaves(result)
    try:
        tf.nest.assert_same_structure(result, specs, check_types=False)
        pairs = zip(_leaves(specs), tensors, strict=True)
        if all(spec.is_compatible_with(tensor) for spec, tensor in pairs):
            return tensors
    except (TypeError, ValueError):  # They are different trees.
        pass
    raise MismatchError(
        f"{call}: the result is {_map(tf.TensorSpec.from_tensor, result)!r:.500}, but the graph "
        f"was traced for {specs!r:.500}; pass out=tf.TensorSpec(shape, dtype) to say what arrives"
    )


def _leaves(tree: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(tree) if leaf is not None]


def _map(function: Any, tree: Any) -> Any:
    return tf.nest.map_structure(lambda leaf: None if leaf is None else function(leaf), tree)


def _fill(tree: Any, leaves: Any) -> Any:
    remaining = iter(leaves)
    return _map(lambda _leaf: next(remaining), tree)
