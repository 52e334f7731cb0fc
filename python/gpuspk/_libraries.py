"""What differs between the arrays of NumPy, PyTorch, CuPy and JAX.

None of the last three is imported here. If one of their arrays arrives, the caller has done that.
An array in host memory is always seen through a NumPy view, and one on a GPU as a DLPack capsule.
"""

import functools
import importlib
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._context import HOST

Array: TypeAlias = Any
"""An array of NumPy, PyTorch, CuPy or JAX, or whatever NumPy can make one of."""

DType: TypeAlias = np.dtype[Any]
NDArray: TypeAlias = np.ndarray[Any, DType]
Shape: TypeAlias = tuple[int, ...]

_DLPACK_CUDA = 2
_WIDER = {
    "bool": "uint8",
    "int8": "int16",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "int64",
}
DTYPES = {code: dtype for dtype, code in _core.DTYPE_CODES.items()}

BFLOAT16: DType = np.dtype([("bfloat16", np.uint16)])
"""Stands for the type that NumPy lacks, inside this package only."""


@functools.cache
def _name_of(dtype: object) -> str:
    if isinstance(dtype, np.dtype):
        return "bfloat16" if dtype == BFLOAT16 else dtype.name
    return str(dtype).removeprefix("torch.")


SUPPORTED = {_name_of(dtype): dtype for dtype in _core.DTYPE_CODES}


def may_overflow(dtype: object) -> bool:
    """Tell the one type that has values which none of the library's types holds."""
    return _name_of(dtype) == "uint64"


def is_supported(dtype: object) -> bool:
    return _name_of(dtype) in SUPPORTED


def is_half(dtype: object) -> bool:
    return _name_of(dtype) in ("float16", "bfloat16")


def stored(dtype: object) -> DType:
    """Give the library's type that holds the values of an array's type."""
    name = _name_of(dtype)
    try:
        return SUPPORTED[_WIDER.get(name, name)]
    except KeyError:
        raise TypeError(f"gpuspk computes with real numbers, and not with {name}") from None


def supported(dtype: object) -> DType:
    """Give the stored type, or float32 for the half types, which are computed in it."""
    return np.dtype(np.float32) if is_half(dtype) else stored(dtype)


def shared_half(arrays: Iterable[Array]) -> DType | None:
    """Give the half type of the arrays, if all others are of bytes, which promote to it."""
    dtypes = {stored(x.dtype) for x in arrays if x.dtype.itemsize > 1}
    return dtypes.pop() if len(dtypes) == 1 and is_half(*dtypes) else None


def _for_numpy(dtype: DType) -> DType:
    """Replace BFLOAT16 by the type that JAX and CuPy use for it, which ml_dtypes defines."""
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16) if dtype == BFLOAT16 else dtype


def real_code(dtype: Any) -> int | None:
    """Give the library's number for a dtype option."""
    if dtype is None:
        return None
    name = _name_of(dtype if type(dtype).__module__ == "torch" else np.dtype(dtype))
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype is {name}, not float32 or float64")
    return _core.DTYPE_CODES[SUPPORTED[name]]


class Library:
    """NumPy, and the methods that the others replace. Those for a GPU come last."""

    def adopt(self, x: object) -> Array:
        """Give an array of this library, or refuse what cannot be used as one."""
        if type(x) is np.ndarray:
            return x
        masked = sys.modules.get("numpy.ma")
        if masked and isinstance(x, masked.MaskedArray):
            raise TypeError("gpuspk would ignore the mask of a masked array; pass its filled()")
        if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray):
            return np.from_dlpack(x)
        array = np.asarray(x)
        if array.dtype.kind in "OSU":
            raise TypeError(f"an array of numbers is needed, not this {type(x).__name__}")
        return array

    def place_of(self, x: Array) -> int:
        return HOST

    def tracks_gradient(self, x: Array) -> bool:
        return False

    def begin_writing(self, x: Array, name: str) -> None:
        if not x.flags.writeable:
            raise ValueError(f"{name} is read-only")

    def to_numpy(self, x: Array) -> NDArray:
        """View an array in host memory."""
        return np.asarray(x)

    def view(self, x: Array, dtype: DType) -> NDArray:
        """View an array in host memory on its way to that type, which may be BFLOAT16."""
        return self.to_numpy(x).view(BFLOAT16) if dtype == BFLOAT16 else self.to_numpy(x)

    def from_numpy(self, x: NDArray) -> Array:
        return x.view(_for_numpy(BFLOAT16)) if x.dtype == BFLOAT16 else x

    def empty(self, shape: Shape, dtype: DType, place: int) -> Array | None:
        """Allocate a result, or give None if this library's arrays cannot be written."""
        return np.empty(shape, _for_numpy(dtype))

    def stream(self, place: int) -> tuple[int, object] | None:
        """Give the current stream and the object that owns it, if there is such a thing."""
        return None

    def wait_for(self, x: Array) -> None:
        raise NotImplementedError

    def is_plain_vector(self, x: Array, length: int, dtype: DType, place: int) -> bool:
        """Tell a vector on that GPU which `export` and `vector_like` can take as it is."""
        return False

    def vector_like(self, x: Array, length: int) -> Array:
        raise NotImplementedError

    def export(self, x: Array) -> object:
        raise NotImplementedError

    def to_capsule(self, x: Array, dtype: DType, contiguous: bool) -> object:
        """Export an array without any synchronisation."""
        raise NotImplementedError

    def from_dlpack(self, x: object) -> Array:
        raise NotImplementedError


class Torch(Library):
    def __init__(self, torch: Any) -> None:
        self.torch = torch

    def adopt(self, x: Any) -> Array:
        if x.layout != self.torch.strided:
            raise TypeError("a dense array is needed here, not a sparse tensor")
        return x

    def place_of(self, x: Array) -> int:
        if x.is_cpu:
            return HOST
        if x.is_cuda:
            return x.get_device()
        raise ValueError(f"gpuspk cannot reach a tensor on the device {x.device}")

    def tracks_gradient(self, x: Array) -> bool:
        """Tell a tensor that backward mode, forward mode or a transform of torch.func follows."""
        torch = self.torch
        return (
            (x.requires_grad and torch.is_grad_enabled())
            or torch._C._functorch.is_functorch_wrapped_tensor(x)
            or torch.autograd.forward_ad.unpack_dual(x).tangent is not None
        )

    def begin_writing(self, x: Array, name: str) -> None:
        if x.is_neg():
            raise ValueError(f"{name} is a negated view, which cannot be written")
        # Autograd then notices if it has saved the old values.
        self.torch.autograd.graph.increment_version(x)

    def to_numpy(self, x: Array) -> NDArray:
        return (x.float() if x.dtype == self.torch.bfloat16 else x).numpy(force=True)

    def view(self, x: Array, dtype: DType) -> NDArray:
        if dtype != BFLOAT16:
            return self.to_numpy(x)
        return x.detach().resolve_neg().view(self.torch.int16).numpy().view(BFLOAT16)

    def from_numpy(self, x: NDArray) -> Array:
        if x.dtype == BFLOAT16:
            return self.torch.from_numpy(x.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(x)

    def empty(self, shape: Shape, dtype: DType, place: int) -> Array | None:
        if place == HOST:  # NumPy raises MemoryError where PyTorch raises RuntimeError
            return self.from_numpy(np.empty(shape, dtype))
        kind = getattr(self.torch, _name_of(dtype))
        try:
            return self.torch.empty(shape, dtype=kind, device=f"cuda:{place}")
        except self.torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def stream(self, place: int) -> tuple[int, object] | None:
        current = self.torch.cuda.current_stream(place)
        return current.cuda_stream, current

    def wait_for(self, x: Array) -> None:
        self.torch.cuda.current_stream(x.device).synchronize()

    def is_plain_vector(self, x: Array, length: int, dtype: DType, place: int) -> bool:
        torch = self.torch
        return (
            type(x) is torch.Tensor
            and x.is_cuda
            and x.layout is torch.strided
            and x.dtype is (torch.float32 if dtype.itemsize == 4 else torch.float64)
            and x.shape == (length,)
            and x.get_device() == place
            and not (x.requires_grad or x.is_neg() or self.tracks_gradient(x))
        )

    def vector_like(self, x: Array, length: int) -> Array:
        try:
            return x.new_empty(length)
        except self.torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def export(self, x: Array) -> object:
        return self.torch.utils.dlpack.to_dlpack(x)

    def to_capsule(self, x: Array, dtype: DType, contiguous: bool) -> object:
        x = x.detach().resolve_neg().to(getattr(self.torch, _name_of(dtype)))
        return self.torch.utils.dlpack.to_dlpack(x.contiguous() if contiguous else x)

    def from_dlpack(self, x: object) -> Array:
        return self.torch.from_dlpack(x)


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def adopt(self, x: object) -> Array:
        return x

    def place_of(self, x: Array) -> int:
        return x.device.id

    def begin_writing(self, x: Array, name: str) -> None:
        """CuPy has no read-only arrays."""

    def empty(self, shape: Shape, dtype: DType, place: int) -> Array | None:
        with self.cupy.cuda.Device(place):
            return self.cupy.empty(shape, _for_numpy(dtype))

    def stream(self, place: int) -> tuple[int, object] | None:
        current = self.cupy.cuda.get_current_stream(place)
        # 1 is the default stream. 2 is the thread's own, which the default one is ordered with,
        # and which another thread that takes over the context could not name.
        return (current.ptr if current.ptr > 2 else 0), current

    def wait_for(self, x: Array) -> None:
        with x.device:
            self.cupy.cuda.get_current_stream().synchronize()

    def is_plain_vector(self, x: Array, length: int, dtype: DType, place: int) -> bool:
        return (
            x.dtype == dtype
            and x.shape == (length,)
            and x.device.id == place == self.cupy.cuda.runtime.getDevice()
        )

    def vector_like(self, x: Array, length: int) -> Array:
        return self.cupy.empty(length, x.dtype)

    def export(self, x: Array) -> object:
        return x.__dlpack__(stream=-1)

    def to_capsule(self, x: Array, dtype: DType, contiguous: bool) -> object:
        dtype = _for_numpy(dtype)
        if x.dtype != dtype or (contiguous and not x.flags.c_contiguous):
            with x.device:
                x = x.astype(dtype, order="C")
        return x.__dlpack__(stream=-1)

    def from_dlpack(self, x: object) -> Array:
        return self.cupy.from_dlpack(x)


class Jax(Library):
    """JAX keeps its streams to itself, so a call waits for its arrays and for the result."""

    def __init__(self, jax: Any) -> None:
        self.jax = jax

    def adopt(self, x: object) -> Array:
        if isinstance(x, self.jax.core.Tracer):
            raise TypeError("JAX cannot trace gpuspk; call it outside jit, grad and vmap")
        return x

    def place_of(self, x: Array) -> int:
        kind, number = x.__dlpack_device__()
        return number if kind == _DLPACK_CUDA else HOST

    def begin_writing(self, x: Array, name: str) -> None:
        raise ValueError(f"{name} is read-only, as all of JAX's arrays are; ask for a new result")

    def from_numpy(self, x: NDArray) -> Array:
        return self.jax.device_put(super().from_numpy(x), self.jax.devices("cpu")[0])

    def empty(self, shape: Shape, dtype: DType, place: int) -> Array | None:
        return None

    def wait_for(self, x: Array) -> None:
        x.block_until_ready()

    def to_capsule(self, x: Array, dtype: DType, contiguous: bool) -> object:
        home = self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental  # before 0.8
        with home.enable_x64():
            return x.astype(_for_numpy(dtype)).block_until_ready().__dlpack__()

    def from_dlpack(self, x: object) -> Array:
        return self.jax.numpy.from_dlpack(x)


NUMPY = Library()

_OTHERS = {"torch": ("Tensor", Torch), "cupy": ("ndarray", CuPy), "jax": ("Array", Jax)}


@functools.cache
def library_named(name: str) -> Library:
    return _OTHERS[name][1](__import__(name))


def library_of(x: object) -> Library:
    if type(x) is not np.ndarray:
        for name, (array_class, _) in _OTHERS.items():
            if isinstance(x, getattr(sys.modules.get(name), array_class, ())):
                return library_named(name)
    return NUMPY


def as_array(x: object) -> Array:
    return library_of(x).adopt(x)


def to_host(x: object) -> NDArray:
    """View any array through NumPy, or copy it from its GPU."""
    library = library_of(x)
    array = library.adopt(x)
    return array.get() if isinstance(library, CuPy) else library.to_numpy(array)


def converted(x: NDArray, dtype: DType, contiguous: bool) -> NDArray:
    """Give the array itself if the library can read it in that type, and otherwise a copy."""
    if x.dtype == np.bool_:
        x = x.view(np.uint8)
    if x.dtype == dtype and x.flags.aligned and (x.flags.c_contiguous or not contiguous):
        return x
    if x.dtype.kind == "u" and dtype.kind == "i" and x.size and x.max() > np.iinfo(dtype).max:
        raise ValueError(f"the array holds {x.max()}, which is too large for {dtype}")
    return x.astype(dtype, order="C")
