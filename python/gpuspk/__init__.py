"""Sparse and dense kernels on the GPU or the CPU, for the arrays of NumPy, PyTorch, CuPy and JAX.

    evaluate      element-wise expressions, in place and in one pass
    matmul        dense products, also of stacks of matrices
    Sparse        sparse matrices, their products and their parts
    Triangle      sparse triangular solves
    solve, Solver linear systems and least squares
    Network       inference with pruned networks
    torch         pruned linear layers inside PyTorch's models
    reconstruct   images from travel times, and Geometry for the rays as an operator
    sort          the units in a raw recording
    match         a spike sorter's units in a recording
    Live          the same in samples as they arrive

Arrays are used where they lie, and a result is of the same kind and on the same device.
"""

import importlib
from types import ModuleType

from ._context import Info, configure, info, release_graphs, trim
from ._core import VERSION as __version__
from ._dense import matmul
from ._errors import ConvergenceError, ResultWarning, SingularError
from ._evaluate import evaluate
from ._live import Live
from ._network import Layer, Network
from ._solver import Solver, SolveReport, solve
from ._sorting import Units, sort
from ._sparse import Sparse
from ._spikes import Spikes, match
from ._tomography import Geometry, Grid, Image, first_arrivals, reconstruct
from ._triangle import Triangle

__all__ = [
    "ConvergenceError",
    "Geometry",
    "Grid",
    "Image",
    "Info",
    "Layer",
    "Live",
    "Network",
    "ResultWarning",
    "SingularError",
    "SolveReport",
    "Solver",
    "Sparse",
    "Spikes",
    "Triangle",
    "Units",
    "__version__",
    "configure",
    "evaluate",
    "first_arrivals",
    "info",
    "match",
    "matmul",
    "reconstruct",
    "release_graphs",
    "solve",
    "sort",
    "trim",
]


def __getattr__(name: str) -> ModuleType:
    """Import gpuspk.torch at its first use, since that imports PyTorch."""
    if name != "torch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.torch")


# Tracebacks then show the public names.
ConvergenceError.__module__ = SingularError.__module__ = ResultWarning.__module__ = __name__
