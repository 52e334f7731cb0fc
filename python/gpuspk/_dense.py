"""Dense products."""

import numpy as np

from . import _core
from ._call import Call, refuse_gradients
from ._libraries import Array, Shape, as_array, shared_half, supported
from ._sparse import is_sparse


def _product_shape(a: Shape, b: Shape) -> Shape:
    stacks = zip(reversed(a[:-2]), reversed(b[:-2]), strict=False)
    broadcasts = all(1 in lengths or lengths[0] == lengths[1] for lengths in stacks)
    if not (a and b and a[-1] == b[-2:][0] and broadcasts):
        raise ValueError(f"shape {a} cannot multiply shape {b}")
    return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """Multiply dense matrices, vectors or stacks of matrices, as NumPy's matmul does.

    An array with three or four axes is a stack of matrices in its last two, and the other axes
    broadcast. The product is a new array of a floating type, or goes into `out`. float16 and
    bfloat16 are summed in float32, and rounded once.

    >>> gpuspk.matmul(np.ones((5, 2, 3)), np.ones((3, 4))).shape
    (5, 2, 4)
    """
    if is_sparse(a) or is_sparse(b):
        raise TypeError("matmul takes dense arrays; multiply a Sparse with @")
    a, b = as_array(a), as_array(b)
    shape = _product_shape(tuple(a.shape), tuple(b.shape))
    dtype = shared_half((a, b))
    if dtype is None:
        dtype = np.promote_types(supported(a.dtype), supported(b.dtype))
        dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
    if out is not None and tuple(getattr(out, "shape", ())) != shape:
        raise ValueError(f"out must be an array of the product's shape, {shape}")
    target = None if out is None else as_array(out)
    refuse_gradients(a, b, target)
    with Call((a, b, target)) as call:
        c = call.empty(shape, dtype) if target is None else call.target(target, "out")
        _core.matmul(call.tensor(a), call.tensor(b), c)
        return call.result(c) if out is None else out
