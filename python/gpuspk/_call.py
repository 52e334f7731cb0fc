"""What surrounds every call: the choice of context and stream, and arrays on their way in and out."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from . import _core
from ._context import HOST, Context, context_on, name_of
from ._libraries import (
    BFLOAT16,
    NUMPY,
    SUPPORTED,
    Array,
    DType,
    Library,
    NDArray,
    Shape,
    converted,
    is_supported,
    library_of,
    may_overflow,
    stored,
    to_host,
)
from ._progress import Bar, Listener, Progress, someone_is_watching

Path: TypeAlias = str | os.PathLike[str]


def is_path(x: object) -> TypeGuard[Path]:
    return isinstance(x, (str, os.PathLike))


def encoded(text: Path | None) -> bytes | None:
    return None if text is None else os.fsencode(text)


def refuse_gradients(*arrays: Array) -> None:
    for x in arrays:
        if library_of(x).tracks_gradient(x):
            raise ValueError(
                "this call carries no gradient, but a tensor requires one; pass its detach(), or "
                "use torch.no_grad()"
            )


class Call:
    """Holds a context while arrays are handed to the library.

    The arrays decide where the call runs, unless a context or a device is given. Results are like
    the first array on a GPU, or else the first that is not NumPy's. Any array may be None.
    """

    def __init__(
        self,
        arrays: Iterable[Array | None] = (),
        context: Context | None = None,
        device: object = None,
    ) -> None:
        self.library, self.place = NUMPY, HOST
        self._on_gpu: list[tuple[Library, Array]] = []
        for x in arrays:
            if x is not None and type(x) is not np.ndarray:
                self._include(library_of(x), x)
        if device is None and self.place != HOST:
            device = name_of(self.place)
        self.context = context or context_on(device)
        self.core = self.context.core
        if self.place not in (HOST, self.context.place):
            raise ValueError(
                f"an array is on {name_of(self.place)}, but the work is on "
                f"{name_of(self.context.place)}; bring them to the same device"
            )
        self._waits = False
        self._bar: Bar | None = None
        self._results: dict[_core.Tensor, Array] = {}
        self._copied_targets: list[tuple[_core.Tensor, NDArray]] = []

    def _include(self, library: Library, x: Array) -> None:
        place = library.place_of(x)
        if place != HOST:
            if self.place not in (HOST, place):
                raise ValueError(f"the arrays are on {name_of(self.place)} and {name_of(place)}")
            self._on_gpu.append((library, x))
        if self.place == HOST and (place != HOST or self.library is NUMPY):
            self.library, self.place = library, place

    def giving(self, library: Library, place: int) -> "Call":
        """Choose the kind of the results, which are in host memory or on the context's GPU."""
        self.library, self.place = library, place
        return self

    def __enter__(self) -> "Call":
        self._lock = self.context.lock
        self._lock.acquire()
        try:
            if self.place != HOST:
                self._join_stream()
        except BaseException:
            self._lock.release()
            raise
        return self

    def _join_stream(self) -> None:
        """Move to the caller's stream. With none, or with several, wait before and after."""
        stream = self.library.stream(self.place)
        self._waits = stream is None or any(each is not self.library for each, _ in self._on_gpu)
        if self._waits:
            for library, x in self._on_gpu:
                library.wait_for(x)
        if stream and stream[0] != self.context.stream:
            self.core.set_stream(*stream)
            self.context.stream = stream[0]

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if not failure:
                for tensor, target in self._copied_targets:
                    if target.flags.c_contiguous and target.ndim and target.dtype.isnative:
                        tensor.read(target.reshape(-1).view(np.uint8))
                    else:
                        np.copyto(target, tensor.to_numpy())
            if self._waits:
                self.core.synchronize()
        finally:
            self._lock.release()
            if self._bar:
                self._bar.close()

    def listener(self, progress: Progress, label: str) -> Listener | None:
        if callable(progress):
            return progress
        if someone_is_watching() if progress is None else progress:
            self._bar = self._bar or Bar(label)
        return self._bar

    def tensor(
        self, x: Array, dtype: DType | None = None, contiguous: bool = False
    ) -> _core.Tensor:
        """Hand over an array to be read. It is copied only if the library cannot use it as it is."""
        library = library_of(x)
        holding = stored(x.dtype)
        dtype = holding if dtype is None else dtype
        if library.place_of(x) != HOST:
            if may_overflow(x.dtype):  # its values are checked on the host
                return self.tensor(to_host(x), dtype, contiguous)
            capsule = library.to_capsule(x, dtype, contiguous)
            if self._waits:  # for a conversion
                library.wait_for(x)
            return _core.Tensor.wrap(self.core, capsule)
        on_host = self.context.place == HOST
        array = library.view(x, dtype)
        if dtype == BFLOAT16:
            array = converted(array.view(np.uint16), np.dtype(np.uint16), contiguous or not on_host)
        else:
            array = converted(array, dtype, contiguous or not on_host)
        if on_host:
            wrap = _core.Tensor.wrap_bfloat16 if dtype == BFLOAT16 else _core.Tensor.wrap
            return wrap(self.core, array)
        tensor = _core.Tensor.zeros(self.core, tuple(x.shape), _core.DTYPE_CODES[dtype])
        tensor.write(array)
        return tensor

    def optional(self, x: Array | None) -> _core.Tensor | None:
        return None if x is None else self.tensor(x)

    def target(self, x: Array, name: str) -> _core.Tensor:
        """Hand over an array to be written. If that takes a copy, it goes back when the call ends."""
        library = library_of(x)
        if not is_supported(x.dtype):
            names = ", ".join(SUPPORTED)
            raise TypeError(f"{name} is of {x.dtype}, but gpuspk writes only {names}")
        library.begin_writing(x, name)
        tensor = self.tensor(x)
        if library.place_of(x) == HOST:
            view = library.view(x, stored(x.dtype))
            flags = (view.view(np.uint16) if view.dtype == BFLOAT16 else view).flags
            if self.context.place != HOST or not (flags.aligned and view.dtype.isnative):
                self._copied_targets.append((tensor, view))
        self._results[tensor] = x
        return tensor

    def empty(self, shape: Shape, dtype: DType) -> _core.Tensor:
        """Make room for a result, from the caller's own allocator where possible."""
        in_place = self.place == self.context.place
        array = self.library.empty(shape, dtype, self.place) if in_place else None
        if array is None:
            return _core.Tensor.zeros(self.core, shape, _core.DTYPE_CODES[dtype])
        tensor = self.tensor(array)
        self._results[tensor] = array
        return tensor

    def result(self, tensor: _core.Tensor) -> Array:
        """Give a tensor to the caller."""
        if tensor in self._results:
            return self._results[tensor]
        if self.place == HOST:
            return self.library.from_numpy(tensor.to_numpy())
        if self._waits:
            self.core.synchronize()
        return self.library.from_dlpack(tensor.to_dlpack())

    def result_from_numpy(self, x: NDArray) -> Array:
        return self.library.from_numpy(x) if self.place == HOST else self.result(self.tensor(x))

    def results(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {k: self.result(v) if isinstance(v, _core.Tensor) else v for k, v in fields.items()}
