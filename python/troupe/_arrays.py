"""What differs between the array frameworks. None is imported until one of its arrays turns up."""

import contextlib
import ctypes
import enum
import functools
import importlib
import importlib.util
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping, MappingView, Sequence
from typing import Any

import numpy

from troupe import _core
from troupe._dtensors import is_dtensor, local_tensor


class Kind(enum.IntEnum):
    """The same numbers as in native/metadata.h. Each name is that of the framework's module."""

    numpy = 0
    torch = 1
    jax = 2
    tensorflow = 3
    cupy = 4


_IMMUTABLE = (Kind.jax, Kind.tensorflow)
_CLASSES = {
    Kind.torch: ("Tensor",),
    Kind.jax: ("Array",),
    Kind.tensorflow: ("Tensor", "Variable", "IndexedSlices"),
    Kind.cupy: ("ndarray",),
}
_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's, for a GPU's own memory and for managed memory.
_LEGACY_STREAM = 1
_ALIGNMENT = 64  # With less, JAX copies an array and TensorFlow aborts.
# JAX's random keys, by dtype: the generator, and the 32-bit words in a key.
_KEYS = {"key<fry>": ("threefry2x32", 2), "key<rbg>": ("rbg", 4), "key<urbg>": ("unsafe_rbg", 4)}
# On a GPU, XLA packs several such items in a byte, or has no DLPack for them.
_ONLY_ON_THE_HOST = re.compile(r"u?int[124]|float[46]_.*|key<.*>")


class _CurrentGpus(dict[int, int]):
    """A thread's GPU in each framework, by kind."""


def kind_of(x: Any, if_no_array: int = Kind.numpy) -> int:
    if isinstance(x, numpy.ndarray):
        return Kind.numpy
    for kind, names in _CLASSES.items():
        module = sys.modules.get(kind.name)
        if module and any(isinstance(x, getattr(module, name, ())) for name in names):
            return kind
    return if_no_array


def expose(x: Any, is_output: bool) -> tuple[int, Any, str | None]:
    """The kind of `x`, a DLPack capsule or a NumPy view of it, and the name of its dtype.

    The name outranks the capsule's or the view's own. It is None if the capsule says it all.
    """
    x = _without_keras(x)
    kind = kind_of(x)
    if is_output and (kind in _IMMUTABLE or isinstance(x, numpy.generic | int | float | complex)):
        raise TypeError(
            f"out is of type {_type_name(x)}, which is immutable; leave out= off to get a new array"
        )
    if kind == Kind.torch:
        return kind, _expose_torch(x, is_output), _describe_torch_dtype(x.dtype)[0]
    if kind == Kind.tensorflow:
        x = sys.modules["tensorflow"].convert_to_tensor(x)
    if kind in _IMMUTABLE and _is_traced(x, kind):
        raise TypeError(
            "the array is being traced, and has no data; make the call outside jit, grad, vmap "
            "and tf.function, or for a collective in JAX use troupe.jax"
        )
    if not isinstance(x, numpy.ndarray) and _is_on_one_gpu(x, kind):
        _load_frameworks_nccl()
        # TensorFlow takes no stream, and exports only finished data.
        stream = None if kind == Kind.tensorflow else _LEGACY_STREAM
        return kind, x.__dlpack__(stream=stream), None
    array = _as_numpy(x, kind)
    return kind, array, _name_of(array.dtype)


def _without_keras(x: Any) -> Any:
    """A Keras variable stands for the array of its backend that it holds."""
    is_variable = isinstance(x, getattr(sys.modules.get("keras"), "Variable", ()))
    return x.value if is_variable else x


@functools.lru_cache(maxsize=256)
def _name_of(dtype: "numpy.dtype[Any]") -> str:
    if dtype.names and dtype == _stand_in(dtype.names[0]):
        return dtype.names[0]
    return dtype.name if dtype.isnative and not dtype.hasobject else str(dtype)


def dtype_name(dtype: Any) -> str:
    """The same in every framework."""
    return _name_of(dtype) if isinstance(dtype, numpy.dtype) else str(dtype).removeprefix("torch.")


def can_move(dtype: Any) -> bool:
    """Whether a framework's dtype is one that travels as it is, unlike those of text or objects."""
    return _core.item_bytes(dtype_name(dtype)) is not None


def _stand_in(name: str) -> "numpy.dtype[Any] | None":
    """For a dtype that NumPy lacks: a record of the same size, whose one field has that name."""
    if name in _KEYS:
        return numpy.dtype([(name, numpy.uint32, (_KEYS[name][1],))])
    size = _core.item_bytes(name)
    return None if size is None else numpy.dtype([(name, f"V{size}")])


def _type_name(x: Any) -> str:
    return f"{type(x).__module__}.{type(x).__name__}".removeprefix("builtins.")


def _is_traced(x: Any, kind: int) -> bool:
    if kind == Kind.jax:
        return isinstance(x, sys.modules["jax"].core.Tracer)
    return not hasattr(x, "numpy")


def _is_on_one_gpu(x: Any, kind: int) -> bool:
    if kind == Kind.jax:
        devices = list(x.devices())
        is_there = len(devices) == 1 and devices[0].platform == "gpu"
        return is_there and not _ONLY_ON_THE_HOST.fullmatch(x.dtype.name)
    return hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES


def _as_numpy(x: Any, kind: int) -> "numpy.ndarray[Any, Any]":
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(x, masked.MaskedArray):
        raise TypeError("the array is masked, and its mask would be lost; pass x.data and x.mask")
    if kind == Kind.tensorflow:
        return numpy.asarray(getattr(x, "_numpy", x.numpy)())  # The first makes no copy.
    if kind == Kind.jax and not isinstance(x.dtype, numpy.dtype):
        if x.dtype.name not in _KEYS:
            raise TypeError(f"keys of dtype {x.dtype} are unknown; pass jax.random.key_data(x)")
        words: numpy.ndarray[Any, Any] = numpy.array(
            sys.modules["jax"].random.key_data(x), order="C"
        )
        return numpy.reshape(words.view(numpy_dtype(x.dtype.name)), x.shape)
    if kind == Kind.jax or isinstance(x, numpy.ndarray | numpy.generic | int | float | complex):
        return numpy.asarray(x)
    if hasattr(x, "__dlpack__"):
        array = numpy.from_dlpack(x)
        if array.flags.owndata and array.size > 0:  # NumPy allocates, in place of a null address.
            raise TypeError(f"the {_type_name(x)} has no memory; pass one that holds its data")
        return array
    if isinstance(x, Iterator | Mapping | MappingView):
        raise TypeError(
            f"an object of type {_type_name(x)} is not an array, and a tree has only dicts, lists "
            f"and tuples; convert it with {'dict' if isinstance(x, Mapping) else 'list'}()"
        )
    try:
        return numpy.asarray(memoryview(x))
    except TypeError:
        raise TypeError(
            f"an object of type {_type_name(x)} is not an array, and nothing is pickled; pass one "
            "that has DLPack or the buffer protocol, such as numpy.asarray(x), or use send_object, "
            "bcast_object or allgather_object"
        ) from None


def check_has_data(*arrays: Any) -> None:
    """Before PyTorch's own operations too, which would crash on a tensor whose memory is gone."""
    for x in arrays:
        if kind_of(x) == Kind.torch:
            _with_own_storage(x)


def _with_own_storage(x: Any) -> Any:
    torch = sys.modules["torch"]
    functional = sys.modules.get("torch.distributed._functional_collectives")
    if functional and isinstance(x, functional.AsyncCollectiveTensor):
        x = x.trigger_wait()
    if x.is_quantized:
        raise TypeError("the tensor is quantized, and its scale would be lost; pass x.int_repr()")
    if x.layout != torch.strided or x.is_nested:
        raise TypeError("the tensor is sparse or nested, but must be a dense one")
    try:
        storage = x.untyped_storage()
        room = -1 if storage.device.type == "meta" else storage.nbytes()
        if room > 0 and storage.data_ptr() == 0:
            room = -1
    except RuntimeError:  # PyTorch has no way to ask a wrapper but to try.
        room = -1
    if room < 0:
        raise TypeError(
            f"the tensor, a {_type_name(x)}, has no data of its own: it is a meta or fake tensor, "
            "or wraps others, as a DTensor does and any tensor inside vmap, grad or functionalize; "
            "pass a plain one, such as a DTensor's to_local()"
        )
    if (count := x.numel()) > 0:
        if not x.is_contiguous():
            count = 1 + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
        if (needed := (x.storage_offset() + count) * x.element_size()) > room:
            raise TypeError(
                f"the tensor needs {needed} bytes, but its storage has been resized to {room}, as "
                "FSDP does to a parameter that it frees; pass one that holds its data"
            )
    return x


@functools.cache
def _describe_torch_dtype(dtype: Any) -> tuple[str, Any]:
    """Its name, and if some version's DLPack lacks it, an integer of its size to view it as."""
    name = str(dtype).removeprefix("torch.")
    if re.fullmatch(r"bool|u?int8|(int|b?float)(16|32|64)|complex(64|128)", name):
        return name, None
    return name, getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")


def _expose_torch(x: Any, is_output: bool) -> Any:
    torch = sys.modules["torch"]
    x = _with_own_storage(local_tensor(x) if is_dtensor(x) else x)
    if x.is_conj() or x.is_neg():
        if is_output:
            raise TypeError("out is a lazily conjugated or negated view; pass out.resolve_conj()")
        x = x.resolve_conj().resolve_neg()
    if (carrier := _describe_torch_dtype(x.dtype)[1]) is not None:
        x = x.detach().view(carrier)
    if x.is_cpu:
        return torch.utils.dlpack.to_dlpack(x)
    if not x.is_cuda:
        raise TypeError(f"the tensor is on {x.device}, but must be on the CPU or CUDA; move it")
    _load_frameworks_nccl()
    with torch.cuda.device(x.device):
        return x.detach().__dlpack__(stream=_LEGACY_STREAM)


@functools.cache
def _load_frameworks_nccl() -> None:
    """The first NCCL to be loaded serves the process, and the system's may be too old for it."""
    try:
        ctypes.CDLL("libnccl.so.2", os.RTLD_NOLOAD)
    except OSError:
        package = importlib.util.find_spec("nvidia")
        for folder in (package and package.submodule_search_locations) or ():
            if os.path.exists(path := f"{folder}/nccl/lib/libnccl.so.2"):
                ctypes.CDLL(path)
                return


@functools.cache
def _framework(kind: int) -> Any:
    """None if it is not installed, and then its arrays arrive as NumPy's."""
    try:
        return importlib.import_module(Kind(kind).name)
    except ModuleNotFoundError:
        return None


@functools.cache
def _framework_with(kind: int, dtype: str) -> Any:
    """None if it lacks that dtype too, and then the array likewise arrives as NumPy's."""
    framework = _framework(kind)
    if framework is None or kind == Kind.cupy:
        return framework
    if kind == Kind.jax:
        has_it = dtype in _KEYS or hasattr(framework.numpy, dtype)
    elif kind == Kind.tensorflow:
        has_it = hasattr(framework.dtypes, dtype) or hasattr(framework.dtypes.experimental, dtype)
    else:
        has_it = hasattr(framework, dtype)
    return framework if has_it else None


@functools.cache
def numpy_dtype(name: str) -> "numpy.dtype[Any]":
    with contextlib.suppress(TypeError):
        return numpy.dtype(name)
    with contextlib.suppress(ModuleNotFoundError, AttributeError):
        scalar: type[numpy.generic] = getattr(importlib.import_module("ml_dtypes"), name)
        return numpy.dtype(scalar)
    if (stand_in := _stand_in(name)) is None:
        raise TypeError(f"there is no dtype {name}")
    return stand_in


def current_gpus() -> dict[int, int] | None:
    """By kind. Each thread has its own, and another thread may be the one to allocate."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    found = _CurrentGpus()
    if torch and hasattr(torch, "cuda") and torch.cuda.is_initialized():
        found[Kind.torch] = torch.cuda.current_device()
    if cupy and cupy.is_available():
        found[Kind.cupy] = cupy.cuda.runtime.getDevice()
    return found or None


def allocate(
    kind: int, dtype: str, shape: list[int], on_device: bool, neighbour: Any, room: Any = None
) -> Any:
    """An array to be filled. If it is not of that kind yet, `convert` makes it so afterwards.

    It is where `neighbour` is, if that is an array; or else on a GPU if it comes from one and this
    process has one. On the host it takes the bytes of `room`, unless that is None.
    """
    if kind == Kind.numpy or (framework := _framework_with(kind, dtype)) is None:
        return numpy.ndarray(shape, numpy_dtype(dtype), room)
    is_placed = neighbour is not None and kind_of(neighbour) == kind
    gpu = neighbour.get(kind) if isinstance(neighbour, _CurrentGpus) else None
    if kind == Kind.torch:
        on_device = on_device and framework.cuda.is_available()
        device = (
            neighbour.device if is_placed else framework.device("cuda", gpu) if on_device else "cpu"
        )
        if room is not None and str(device) == "cpu":
            storage = framework.from_numpy(room).untyped_storage()
            return framework.empty(0, dtype=getattr(framework, dtype), device=device).set_(
                storage, 0, shape
            )
        return framework.empty(shape, dtype=getattr(framework, dtype), device=device)
    if kind == Kind.cupy:
        if not framework.is_available():
            return numpy.empty(shape, numpy_dtype(dtype))
        with neighbour.device if is_placed else framework.cuda.Device(gpu):
            return framework.empty(shape, numpy_dtype(dtype))
    on_device = _is_on_one_gpu(neighbour, kind) if is_placed else on_device and _has_gpu(kind)
    if on_device and not _ONLY_ON_THE_HOST.fullmatch(dtype):
        if is_placed and kind == Kind.jax:
            return _allocate_immutable(kind, dtype, shape, _sharding_like(neighbour, shape))
        return _allocate_immutable(kind, dtype, shape, neighbour.device if is_placed else None)
    if room is None:
        room = numpy.empty(math.prod(shape) * numpy_dtype(dtype).itemsize + _ALIGNMENT, numpy.uint8)
    return numpy.ndarray(shape, numpy_dtype(dtype), room, -room.ctypes.data % _ALIGNMENT)


def _has_gpu(kind: int) -> bool:
    if kind == Kind.jax:
        return bool(_framework(kind).default_backend() == "gpu")
    return bool(_framework(kind).config.list_logical_devices("GPU"))


def _allocate_immutable(kind: int, dtype: str, shape: list[int], device: Any) -> Any:
    """Nobody else has it yet, so it may still be written."""
    framework = _framework(kind)
    if kind == Kind.jax:
        with _wide_jax_types():
            return framework.numpy.zeros(shape, numpy_dtype(dtype), device=device).copy()
    with framework.device(device or "GPU:0"):
        return framework.raw_ops.DeepCopy(x=framework.zeros(shape, dtype))


def _wide_jax_types() -> Any:
    """Outside this context, JAX would silently narrow a 64-bit array from another member."""
    jax = _framework(Kind.jax)
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


def snapshot(x: Any, kind: int) -> Any:
    """An array that later changes to `x` do not reach."""
    x = _without_keras(x)
    if kind == Kind.torch:
        return (local_tensor(x) if is_dtensor(x) else x.detach()).clone()
    if kind == Kind.tensorflow:
        return x.read_value() if hasattr(x, "read_value") else x
    if kind == Kind.numpy and not isinstance(x, numpy.ndarray):
        x = _as_numpy(x, kind)
    return x if kind == Kind.jax else x.copy()


def convert(array: "numpy.ndarray[Any, Any]", kind: int, neighbour: Any = None) -> Any:
    """What `allocate` has made, as an array of that kind, and where `neighbour` is."""
    if (
        kind not in _IMMUTABLE
        or (framework := _framework_with(kind, _name_of(array.dtype))) is None
    ):
        return array
    if kind == Kind.tensorflow:
        with framework.device("CPU:0"):
            return framework.convert_to_tensor(array)
    with _wide_jax_types() if array.itemsize >= 8 else contextlib.nullcontext():
        if not isinstance(neighbour, framework.Array):
            return _put_in_jax(array, framework.local_devices(backend="cpu")[0])
        if neighbour.committed:
            return _put_in_jax(array, _sharding_like(neighbour, array.shape))
        # Like its neighbour, it can then be combined with an array on any device.
        with framework.default_device(next(iter(neighbour.sharding.device_set))):
            return _put_in_jax(array, None)


def _put_in_jax(array: "numpy.ndarray[Any, Any]", place: Any) -> Any:
    jax = _framework(Kind.jax)
    if (name := _name_of(array.dtype)) in _KEYS:
        array = jax.random.wrap_key_data(array[name], impl=_KEYS[name][0])
    return jax.device_put(array, place)


def _sharding_like(neighbour: Any, shape: Sequence[int]) -> Any:
    """Axes are paired from the last. One that is new, or no longer divides, is replicated."""
    sharding, types = neighbour.sharding, _framework(Kind.jax).sharding
    if tuple(shape) == neighbour.shape or isinstance(sharding, types.SingleDeviceSharding):
        return sharding
    if not isinstance(sharding, types.NamedSharding):
        devices = sorted(sharding.device_set, key=lambda device: device.id)
        return types.NamedSharding(types.Mesh(devices, "devices"), types.PartitionSpec())

    def if_it_divides(names: Any, length: int) -> Any:
        each = (names,) if isinstance(names, str) else names or ()
        return None if length % math.prod(sharding.mesh.shape[name] for name in each) else names

    padded = [None] * len(shape) + [*sharding.spec] + [None] * (neighbour.ndim - len(sharding.spec))
    spec = types.PartitionSpec(*map(if_it_divides, padded[neighbour.ndim :], shape))
    return types.NamedSharding(sharding.mesh, spec, memory_kind=sharding.memory_kind)
