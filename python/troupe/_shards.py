"""Which parts of a whole tensor a value holds. No framework is imported, and nothing communicates.

A value is a plain array, which is the whole tensor; a `Shard`; a list of Shards of one tensor; a
DTensor; or a JAX array, which may be spread over several devices and processes.
"""

import dataclasses
import operator
import sys
from typing import Any

import numpy

from troupe import _dtensors
from troupe._arrays import Kind, convert, kind_of

Box = tuple[range, ...]  # A block of a whole tensor: its indices along each axis.


@dataclasses.dataclass(frozen=True, eq=False)
class Shard:
    """An array, with its place in a larger tensor.

    A list of Shards stands for several blocks of one tensor.

    Args:
        array: The block. It is not copied.
        offset: The index in the whole tensor of the block's first element, along each axis.
        shape: The shape of the whole tensor.

    Raises:
        ValueError: The block does not lie within the whole tensor.
    """

    array: Any
    offset: tuple[int, ...]
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        if not is_array(self.array):
            raise TypeError(f"Shard: array is {self.array!r:.100}, but must be an array")
        lengths = tuple(self.array.shape)
        for noun in ("offset", "shape"):
            value = getattr(self, noun)
            try:
                numbers = tuple(map(operator.index, value))
            except TypeError:
                raise TypeError(
                    f"Shard: {noun} is {value!r:.100}, but must be a tuple of integers"
                ) from None
            if len(numbers) != len(lengths):
                raise ValueError(
                    f"Shard: {noun} is {numbers}, but must have an integer for each axis of the "
                    f"array, whose shape is {lengths}"
                )
            object.__setattr__(self, noun, numbers)
        for axis, (span, length) in enumerate(zip(self.box, self.shape, strict=True)):
            if span.start < 0 or span.stop > length:
                raise ValueError(
                    f"Shard: an array of shape {lengths} at offset {self.offset} does not lie "
                    f"within a tensor of shape {self.shape}: along axis {axis} it covers "
                    f"{span.start}:{span.stop}"
                )

    @property
    def box(self) -> Box:
        """The indices that the block covers in the whole tensor, as a `range` for each axis."""
        return _shifted(tuple(map(range, self.array.shape)), self.offset)


def _shard_at(array: Any, box: Box, shape: tuple[int, ...]) -> Shard:
    """Without the checks, which would take most of the time of `shards_of`."""
    shard = object.__new__(Shard)
    vars(shard).update(array=array, offset=tuple([s.start for s in box]), shape=shape)
    return shard


def overlap(a: Box, b: Box) -> Box | None:
    """None if they have no element in common."""
    common = tuple(
        [range(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True)]
    )
    return common if all(common) else None


def index_in(part: Box, whole: Box) -> tuple[Any, ...]:
    """The index that gives a view of `part` in an array that covers `whole`."""
    index = [slice(p.start - w.start, p.stop - w.start) for p, w in zip(part, whole, strict=True)]
    return tuple(index) or (...,)  # NumPy would give a scalar for ().


def is_array(x: Any) -> bool:
    return isinstance(x, numpy.ndarray | numpy.generic) or kind_of(x) != Kind.numpy


def is_expanded(x: Any) -> bool:
    """Whether some of its elements share memory, so that it cannot be written."""
    strides = x.stride() if kind_of(x) == Kind.torch else x.strides
    return any(length > 1 and not stride for length, stride in zip(x.shape, strides, strict=True))


def is_shard_list(x: Any) -> bool:
    return isinstance(x, list) and bool(x) and all(isinstance(each, Shard) for each in x)


def has_layout(x: Any) -> bool:
    """Whether `x` says which parts it holds of a tensor that other processes may share."""
    if isinstance(x, Shard | list) or _dtensors.is_dtensor(x):
        return True
    return kind_of(x) == Kind.jax and not getattr(x, "is_fully_addressable", True)


def sample_of(x: Any) -> Any:
    """An array with the dtype and the framework of the blocks of `x`, even if it has none."""
    while isinstance(x, Shard | list):
        x = x.array if isinstance(x, Shard) else x[0]
    return _dtensors.local_tensor(x) if _dtensors.is_dtensor(x) else x


def whole_shape(x: Any) -> tuple[int, ...]:
    if isinstance(x, Shard) or is_array(x):
        return tuple(x.shape)
    if not is_shard_list(x):
        raise TypeError(
            f"the value is {x!r:.100}, but must be an array, a DTensor, a troupe.Shard or a list "
            "of Shards"
        )
    for noun, found in ("shapes", [s.shape for s in x]), ("dtypes", [s.array.dtype for s in x]):
        if others := [each for each in found if each != found[0]]:
            raise ValueError(
                f"a list of Shards stands for one tensor, but these have the {noun} {found[0]} "
                f"and {others[0]}; put the Shards of different tensors in a dict"
            )
    return tuple(x[0].shape)


def shards_of(x: Any) -> list[Shard]:
    """The blocks that `x` holds, but for empty ones, as views that autograd does not follow."""
    shape = whole_shape(x)
    return [_shard_at(array, box, shape) for array, box in _blocks_of(x) if all(box)]


def _blocks_of(x: Any) -> list[tuple[Any, Box]]:
    if isinstance(x, list):
        return [block for shard in x for block in _blocks_of(shard)]
    if isinstance(x, Shard):  # Its array may have a layout of its own.
        return [(array, _shifted(box, x.offset)) for array, box in _blocks_of(x.array)]
    if _dtensors.is_dtensor(x):
        return _dtensors.blocks_of(x)
    kind = kind_of(x)
    if kind == Kind.jax:
        return _jax_blocks_of(x)
    return [(x.detach() if kind == Kind.torch else x, tuple(map(range, x.shape)))]


def _shifted(box: Box, offset: tuple[int, ...]) -> Box:
    return tuple([range(s.start + by, s.stop + by) for s, by in zip(box, offset, strict=True)])


def _jax_box(index: tuple[slice, ...], shape: tuple[int, ...]) -> Box:
    # The index of random keys has a further axis, for the words of a key.
    return tuple([range(length)[part] for part, length in zip(index, shape, strict=False)])


def _jax_blocks_of(x: Any) -> list[tuple[Any, Box]]:
    if isinstance(x, sys.modules["jax"].core.Tracer):
        raise TypeError(
            "the array is being traced, and has no data; make the call outside jit, grad and vmap"
        )
    if getattr(getattr(x.sharding, "spec", None), "unreduced", None):
        raise ValueError(
            f"the JAX array is sharded as {x.sharding.spec}, so its devices hold terms of a sum "
            "and not its values; reshard it first"
        )
    distinct: dict[Box, Any] = {}
    for shard in x.addressable_shards:
        distinct.setdefault(_jax_box(shard.index, x.shape), shard.data)
    return [(array, box) for box, array in distinct.items()]


def jax_array_from(template: Any, blocks: list[Shard]) -> Any:
    """A new JAX array like `template`, from host blocks with the boxes of `shards_of(template)`.

    JAX may keep the blocks' memory, so they must not change afterwards.
    """
    by_box = {block.box: block.array for block in blocks}

    def block_at(index: tuple[slice, ...]) -> Any:
        box = _jax_box(index, template.shape)
        if not isinstance(template.dtype, numpy.dtype):  # Random keys.
            return convert(by_box[box], Kind.jax) if all(box) else template.addressable_data(0)
        if not all(box):
            return numpy.empty(tuple(map(len, box)), template.dtype)
        return numpy.asarray(by_box[box], template.dtype)

    return sys.modules["jax"].make_array_from_callback(template.shape, template.sharding, block_at)
