"""Sparse matrices."""

import numbers
import operator
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from ._call import Call, Path, encoded, refuse_gradients
from ._context import HOST, Context, context_on
from ._libraries import (
    DTYPES,
    NUMPY,
    Array,
    DType,
    Library,
    NDArray,
    Torch,
    as_array,
    library_named,
    library_of,
    real_code,
    supported,
    to_host,
)
from ._operator import Operator
from ._progress import Progress

if TYPE_CHECKING:
    import scipy.sparse


class Entries(NamedTuple):
    """A matrix as three arrays. In CSR the first holds offsets, and in CSC the second does."""

    format: str
    shape: tuple[int, ...]
    row_index: Array
    column_index: Array
    values: Array


def _is_like_scipy(matrix: object) -> bool:
    modules = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(module and module.issparse(matrix) for module in modules)


def is_sparse(matrix: Any) -> bool:
    if isinstance(matrix, np.ndarray):
        return False
    if isinstance(library := library_of(matrix), Torch):
        return matrix.layout != library.torch.strided
    return isinstance(matrix, (Sparse, Entries)) or _is_like_scipy(matrix)


def _scipy_entries(m: Any) -> Entries:
    if m.format == "coo":
        return Entries("coo", m.shape, m.row, m.col, m.data)
    if m.format == "csc":
        return Entries("csc", m.shape, m.indices[: m.nnz], m.indptr, m.data[: m.nnz])
    m = m.tocsr()
    return Entries("csr", m.shape, m.indptr, m.indices[: m.nnz], m.data[: m.nnz])


def _torch_entries(m: Any) -> Entries:
    m, layout = m.detach(), str(m.layout)
    if m.dense_dim():
        raise ValueError("a sparse tensor with a dense axis is not a sparse matrix")
    if layout == "torch.sparse_csr":
        return Entries("csr", m.shape, m.crow_indices(), m.col_indices(), m.values())
    if layout == "torch.sparse_csc":
        return Entries("csc", m.shape, m.row_indices(), m.ccol_indices(), m.values())
    m = m.to_sparse_coo()
    rows, columns = m._indices()  # these need not be coalesced
    return Entries("coo", m.shape, rows, columns, m._values())


def entries_of(matrix: Any) -> Entries:
    if len(matrix.shape) != 2:
        raise ValueError(f"a matrix has two axes, not the shape {tuple(matrix.shape)}")
    if isinstance(matrix, Entries):
        return matrix
    return _scipy_entries(matrix) if _is_like_scipy(matrix) else _torch_entries(matrix)


def _index_type(indices: Array) -> DType:
    dtype = supported(indices.dtype)
    if dtype.kind == "f":
        raise TypeError(f"the indices of a matrix are integers, not {indices.dtype}")
    return np.promote_types(dtype, np.int32)


def _value_type(values: Array, dtype: Any) -> DType:
    if code := real_code(dtype):
        return DTYPES[code]
    own = supported(values.dtype)
    return own if own.kind == "f" else np.dtype(np.float64)


def _positions(index: Array | slice | None, length: int) -> NDArray | None:
    """Give the numbers that an index picks by NumPy's rules."""
    if index is None:
        return None
    if isinstance(index, slice):
        return np.arange(*index.indices(length))
    index = to_host(index)
    if index.ndim != 1:
        raise ValueError(f"an index is a slice or a vector, not of shape {index.shape}")
    return np.arange(length)[index if index.size else []]


class Sparse(Operator):
    """A sparse matrix of float32 or float64, on the CPU or on a GPU.

    `S @ x` and `x @ S` take a vector or a matrix, and give the same kind of array. In PyTorch they
    carry the gradient with respect to x. `S @ S`, `S + S`, `S - S` and `2 * S` give a new Sparse.

    Args:
        matrix: A sparse matrix of SciPy, CuPy or PyTorch, or a dense array, which loses its zeros.
            Duplicates are summed.
        dtype: float32 or float64. The default is the matrix's own, and float64 for integers.
        device: Such as "cpu" or "cuda:1". The default is the GPU that the matrix is on, if any.
        copy: False shares the memory of a sorted CSR matrix that lies on that device. Its indices
            must then never change, and a change of its values needs `values_changed()`.

    >>> S = gpuspk.Sparse(scipy.sparse.csr_array([[1.0, 2], [0, 3]]))
    >>> S @ np.ones(2), S.T @ np.ones(2)
    (array([3., 3.]), array([1., 5.]))
    >>> (S @ S).to_scipy().nnz
    3
    """

    _handle: _core.Sparse

    def __init__(
        self, matrix: Any, *, dtype: Any = None, device: object = None, copy: bool = True
    ) -> None:
        self._build(matrix, dtype, None if device is None else context_on(device), copy)

    def _build(self, matrix: Any, dtype: Any, context: Context | None, copy: bool) -> None:
        if isinstance(matrix, Sparse):
            context, matrix = context or matrix._context, matrix._entries(NUMPY, HOST)
        if is_sparse(matrix):
            self._build_from_entries(entries_of(matrix), dtype, context, copy)
            return
        dense = as_array(matrix)
        with Call([dense], context) as call:
            tensor = call.tensor(dense, None if dtype is None else _value_type(dense, dtype))
            self._adopt(call.context, _core.Sparse.from_dense(tensor))

    def _build_from_entries(
        self, entries: Entries, dtype: Any, context: Context | None, copy: bool
    ) -> None:
        form, (height, width), rows, columns, values = entries
        with Call((values, rows, columns), context) as call:
            handle = _core.Sparse.from_arrays(
                call.core,
                {"format": form, "rows": height, "columns": width, "copy": copy},
                call.tensor(rows, _index_type(rows), contiguous=True),
                call.tensor(columns, _index_type(columns), contiguous=True),
                call.tensor(values, _value_type(values, dtype), contiguous=True),
            )
            self._adopt(call.context, handle, None if copy else values)

    def _adopt(
        self, context: Context, handle: _core.Sparse, shared: Array | None = None
    ) -> "Sparse":
        about = handle.info()
        self._context, self._handle, self._shared_values = context, handle, shared
        self._shape, self._dtype = about["shape"], DTYPES[about["dtype"]]
        self._changes = [0]  # shared with the transpose
        return self

    @classmethod
    def load(cls, path: Path, *, device: object = None) -> "Sparse":
        """Read a matrix from a .mtx, .npz or .npy file, or from a table.

        >>> gpuspk.Sparse(np.eye(3)).save(folder / "eye.mtx")
        >>> gpuspk.Sparse.load(folder / "eye.mtx").nnz
        3
        """
        with Call(device=device) as call:
            return from_handle(call.context, _core.Sparse.load(call.core, {"path": encoded(path)}))

    @classmethod
    def from_diagonal(cls, values: Array, *, device: object = None) -> "Sparse":
        """Make the square matrix that has a vector on its diagonal.

        >>> gpuspk.Sparse.from_diagonal([2, 3]) @ np.ones(2)
        array([2., 3.])
        """
        values = as_array(values)
        refuse_gradients(values)
        with Call([values], device=device) as call:
            return from_handle(call.context, _core.from_diagonal(call.tensor(values)))

    def save(self, path: Path, *, progress: Progress = None) -> None:
        """Write the matrix in the format that the name gives, such as .mtx or SciPy's .npz."""
        with Call(context=self._context) as call:
            options = {"path": encoded(path), "progress": call.listener(progress, "saving")}
            self._plain().save(options)

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return self._handle.info()["entries"]

    def _plain(self) -> _core.Sparse:
        """Give a handle that needs no transposing. The caller holds the context."""
        return self._handle.transpose() if self._transposed else self._handle

    def _version(self) -> int:
        return self._changes[0]

    def _product_type(self, operand: DType) -> DType:
        return np.promote_types(self._dtype, operand)

    def _multiply_on_gpu(self, x: Any) -> Any:
        """Skip what a Call does, which takes longer than the product with a million unknowns.

        It gives None unless x is a vector of the matrix's type, on the context's device and stream.
        """
        library, context, dtype = library_of(x), self._context, self._dtype
        rows, columns = self.shape
        if not library.is_plain_vector(x, columns, dtype, context.place):
            return None
        with context.lock:
            stream = library.stream(context.place)
            if not stream or stream[0] != context.stream:
                return None
            y = library.vector_like(x, rows)
            self._handle.apply_to_arrays(self._transposed, library.export(x), library.export(y))
        return y

    def __matmul__(self, x: Any) -> Any:
        if type(x) is np.ndarray:
            with self._context.lock:
                y = self._handle.apply_to_numpy(self._transposed, x)
            if y is not None:
                return y
        elif self._context.place != HOST and (y := self._multiply_on_gpu(x)) is not None:
            return y
        return self.product(x) if is_sparse(x) else self.matmul(x)

    def __rmatmul__(self, x: Any) -> Any:
        if is_sparse(x):
            return as_sparse(x, self._context).product(self)
        return super().__rmatmul__(x)

    def product(
        self, other: Any, *, drop: float | None = None, progress: Progress = None
    ) -> "Sparse":
        """Multiply by a sparse matrix, as `@` does, leaving out entries of at most `drop`.

        >>> S = gpuspk.Sparse([[1, 0.001], [0, 1]])
        >>> S.product(S, drop=0.01).nnz
        2
        """
        right = as_sparse(other, self._context)
        with Call(context=self._context) as call:
            options = {"drop": drop, "progress": call.listener(progress, "multiplying")}
            handle = self._handle.multiply(
                self._transposed, right._handle, right._transposed, options
            )
            return from_handle(call.context, handle)

    def _combined(self, text: str, other: object, suits: bool) -> Any:
        from ._evaluate import evaluate

        return evaluate(text, A=self, B=other) if suits else NotImplemented

    def __add__(self, other: Any) -> "Sparse":
        return self._combined("C = A + B", other, is_sparse(other))

    def __sub__(self, other: Any) -> "Sparse":
        return self._combined("C = A - B", other, is_sparse(other))

    __radd__ = __add__

    def __rsub__(self, other: Any) -> "Sparse":
        return self._combined("C = B - A", other, is_sparse(other))

    def __truediv__(self, divisor: float) -> "Sparse":
        return self._combined("C = A / B", divisor, isinstance(divisor, numbers.Real))

    def __mul__(self, factor: float) -> "Sparse":
        return self._combined("C = A * B", factor, isinstance(factor, numbers.Real))

    __rmul__ = __mul__

    def __neg__(self) -> "Sparse":
        return self * -1

    def _offset(self, k: int) -> int:
        """Bring the number of a diagonal to within one of the matrix, which changes no result."""
        return min(max(operator.index(k), -self.shape[0]), self.shape[1])

    def diagonal(self, k: int = 0) -> NDArray:
        """Give the elements (i, i + k) as a NumPy array.

        >>> gpuspk.Sparse([[1.0, 2], [0, 3]]).diagonal()
        array([1., 3.])
        """
        (rows, columns), k = self.shape, self._offset(k)
        with Call(context=self._context) as call:
            values = call.empty((min(rows + min(k, 0), columns - max(k, 0)),), self._dtype)
            _core.diagonal(self._handle, -k if self._transposed else k, values)
            return call.result(values)

    def band(self, lowest: int | None = None, highest: int | None = None) -> "Sparse":
        """Keep the entries (i, j) with lowest <= j - i <= highest. None sets no bound.

        >>> gpuspk.Sparse(np.ones((2, 2))).band(highest=0).toarray()
        array([[1., 0.],
               [1., 1.]])
        """
        low = -self.shape[0] if lowest is None else self._offset(lowest)
        high = self.shape[1] if highest is None else self._offset(highest)
        with Call(context=self._context) as call:
            return from_handle(call.context, _core.band(self._plain(), low, high))

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> "Sparse":
        """Give diag(rows) @ self @ diag(columns). None stands for ones.

        >>> S = gpuspk.Sparse([[2.0, 1], [0, 4]])
        >>> S.scaled(1 / S.diagonal()).toarray()
        array([[1. , 0.5],
               [0. , 1. ]])
        """
        scales = [None if x is None else as_array(x) for x in (rows, columns)]
        for name, x, length in zip(("rows", "columns"), scales, self.shape, strict=True):
            if x is not None and tuple(x.shape) != (length,):
                raise ValueError(f"{name} has shape {tuple(x.shape)}, not ({length},)")
        refuse_gradients(*scales)
        with Call(scales, self._context) as call:
            handle = _core.scale(self._plain(), *map(call.optional, scales))
            return from_handle(call.context, handle)

    def submatrix(
        self, rows: Array | slice | None = None, columns: Array | slice | None = None
    ) -> "Sparse":
        """Give `a[rows][:, columns]`. Each is a slice, a mask, a vector of indices, or None for all.

        >>> gpuspk.Sparse([[1.0, 2], [0, 3]]).submatrix([1, 0], slice(1, None)).toarray()
        array([[3.],
               [2.]])
        """
        picked = list(map(_positions, (rows, columns), self.shape))
        with Call(context=self._context) as call:
            handle = _core.select(self._plain(), *map(call.optional, picked))
            return from_handle(call.context, handle)

    def set_values(self, values: Array) -> None:
        """Replace the values, which keeps the work that was done on the pattern.

        They come in the order of the entries that the matrix was made from, such as `m.data`.

        >>> S = gpuspk.Sparse(scipy.sparse.csr_array(np.eye(2)))
        >>> S.set_values([4, 5])
        >>> S @ np.ones(2)
        array([4., 5.])
        """
        if self._shared_values is not None:
            raise ValueError("this matrix shares its values; change them, then values_changed()")
        values = as_array(values)
        refuse_gradients(values)
        with Call([values], self._context) as call:
            self._handle.set_values(call.tensor(values, self._dtype, contiguous=True))
            self._changes[0] += 1

    def values_changed(self) -> None:
        """Say that you have changed the values that a matrix made with `copy=False` shares."""
        with Call([self._shared_values], self._context):  # on the stream that has changed them
            self._handle.values_changed()
            self._changes[0] += 1

    def _entries(self, library: Library, place: int) -> Entries:
        index = np.dtype(np.int32 if self.nnz < 2**31 else np.int64)
        with Call(context=self._context).giving(library, place) as call:
            offsets = call.empty((self.shape[0] + 1,), index)
            columns = call.empty((self.nnz,), index)
            values = call.empty((self.nnz,), self._dtype)
            self._handle.read_csr(self._transposed, offsets, columns, values)
            return Entries("csr", self.shape, *map(call.result, (offsets, columns, values)))

    def _dense(self, call: Call) -> _core.Tensor:
        dense = call.empty(self.shape, self._dtype)
        self._plain().to_dense(dense)
        return dense

    def toarray(self) -> np.ndarray[Any, DType]:
        """Give a dense NumPy array."""
        with Call(context=self._context) as call:
            return call.result(self._dense(call))

    def to_scipy(self) -> "scipy.sparse.csr_array":
        """Give a copy as SciPy's csr_array."""
        import scipy.sparse

        _, shape, offsets, columns, values = self._entries(NUMPY, HOST)
        return scipy.sparse.csr_array((values, columns, offsets), shape=shape)

    def to_torch(self) -> Any:
        """Give a copy as a CSR tensor of PyTorch, on this matrix's device."""
        import torch

        _, shape, *arrays = self._entries(library_named("torch"), self._context.place)
        offsets, columns, values = arrays
        return torch.sparse_csr_tensor(offsets, columns, values, shape, check_invariants=False)

    def to_cupy(self) -> Any:
        """Give a copy as CuPy's csr_matrix, on this matrix's GPU or else on the current one."""
        import cupy
        import cupyx.scipy.sparse

        place = self._context.place
        if place == HOST:
            return cupyx.scipy.sparse.csr_matrix(self.to_scipy())
        _, shape, offsets, columns, values = self._entries(library_named("cupy"), place)
        with cupy.cuda.Device(place):
            return cupyx.scipy.sparse.csr_matrix((values, columns, offsets), shape=shape)

    def to(self, device: object) -> "Sparse":
        """Give the matrix on another device, or itself if it is there already."""
        context = context_on(device)
        return self if context.place == self._context.place else as_sparse(self, context)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sparse, (self._entries(NUMPY, HOST),)

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"<Sparse {rows} x {columns}, {self.nnz} entries of {self.dtype}, on {self.device}>"


def from_handle(context: Context, handle: _core.Sparse) -> Sparse:
    return object.__new__(Sparse)._adopt(context, handle)


def as_sparse(matrix: Any, context: Context | None, copy: bool = False) -> Sparse:
    """Give any matrix as a Sparse of a context. Without `copy` it serves for one call only.

    This takes the lock of each context in turn, so the caller must hold none.
    """
    if isinstance(matrix, Sparse) and context in (None, matrix._context):
        return matrix
    fresh = object.__new__(Sparse)
    fresh._build(matrix, None, context, copy or isinstance(matrix, Sparse))
    return fresh
