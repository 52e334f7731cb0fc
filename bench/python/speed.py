"""Times the Python package beside its peers, in one run. docs/performance.md gives the method."""

import argparse
import ctypes
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import gpuspk

Work = Callable[[], object]


def race(ours: Work, theirs: Work, calls: int, rounds: int, wait: Work) -> tuple[float, float]:
    """Gives the median seconds of a call to each. They take turns, so that noise hits both."""
    seconds: tuple[list[float], list[float]] = [], []
    for _ in range(1 + rounds):
        for work, times in zip((ours, theirs), seconds, strict=True):
            start = time.perf_counter()
            for _ in range(calls):
                work()
            wait()
            times.append((time.perf_counter() - start) / calls)
    return statistics.median(seconds[0][1:]), statistics.median(seconds[1][1:])


def show(work: str, peer: str, seconds: tuple[float, float]) -> None:
    ours, theirs = seconds
    print(f"{work}: {ours * 1e6:.2f} us; {peer}: {theirs * 1e6:.2f} us; ratio {theirs / ours:.3f}")


def laplacian(side: int) -> Any:
    line = scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))


class SparseArrays(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_size_t),
        *((name, ctypes.c_int32) for name in ("format", "space")),
        *((name, ctypes.c_int64) for name in ("rows", "cols", "entries")),
        *((name, ctypes.c_void_p) for name in ("row_index", "col_index", "values")),
        *((name, ctypes.c_int32) for name in ("row_type", "col_type", "value_type", "reserved")),
    ]


def c_product(path: str, m: Any, x: Any) -> Work:
    """Gives gpuspk_sparse_matmul of the shared library, into a tensor that exists already."""
    csr, host, f64, i32 = 1, 0, 2, 5
    library = ctypes.CDLL(path)
    context, matrix, source, target = (ctypes.c_void_p() for _ in range(4))
    addresses = m.indptr.ctypes.data, m.indices.ctypes.data, m.data.ctypes.data
    size = ctypes.sizeof(SparseArrays)
    arrays = SparseArrays(size, csr, host, *m.shape, m.nnz, *addresses, i32, i32, f64, 0)
    length, out = ctypes.byref(ctypes.c_int64(x.size)), ctypes.byref
    one, zero = ctypes.c_double(1), ctypes.c_double(0)
    statuses = (
        library.gpuspk_context_create(None, out(context)),
        library.gpuspk_sparse_create(context, out(arrays), out(matrix)),
        library.gpuspk_tensor_create(context, f64, 1, length, out(source)),
        library.gpuspk_tensor_create(context, f64, 1, length, out(target)),
        library.gpuspk_tensor_write(source, host, x.ctypes, ctypes.c_int64(x.nbytes)),
        library.gpuspk_sparse_matmul(one, matrix, 0, source, zero, target),
    )
    assert not any(statuses), statuses
    return lambda: library.gpuspk_sparse_matmul(one, matrix, 0, source, zero, target)


def products(library: str, on_gpu: bool) -> None:
    move: Any = np.asarray
    peer: Any = scipy.sparse.csr_array
    wait: Work = int
    if on_gpu:
        import cupy
        import cupyx.scipy.sparse

        move, peer = cupy.asarray, cupyx.scipy.sparse.csr_matrix
        wait = cupy.cuda.Device().synchronize

    def measure(side: int, calls: int) -> None:
        m, values = laplacian(side), np.random.default_rng(0).random(side**2)
        S, theirs, x = gpuspk.Sparse(m), peer(m), move(values)
        assert abs(S @ x - theirs @ x).max() < 1e-12
        name = f"S @ x, {side**2} unknowns"
        rival = "CuPy" if on_gpu else "SciPy"
        show(name, rival, race(lambda: S @ x, lambda: theirs @ x, calls, 50, wait))
        if side > 10:
            in_c = c_product(library, m, values)
            show(name, "the C call", race(lambda: S @ x, in_c, calls, 200, wait))

    measure(10, 1000)
    measure(1000, 100 if on_gpu else 10)  # enough calls that the wait after them is no part
    if on_gpu:  # where a million unknowns take less time than a call from Python
        measure(2000, 50)


def expression(side: int, on_gpu: bool) -> None:
    a: Any
    b: Any
    if on_gpu:
        import torch

        a, b = torch.zeros(side, side, device="cuda"), torch.rand(side, side, device="cuda")
        compiled = torch.compile(lambda a, b, s: a.add_(s * b.T))
        peer, theirs, wait = "torch.compile", lambda: compiled(a, b, 2.0), torch.cuda.synchronize
    else:
        import numexpr

        a = np.zeros((side, side), np.float32)
        b = np.random.default_rng(0).random((side, side), np.float32)
        numexpr.set_num_threads(gpuspk.info().threads)
        names = {"a": a, "bt": b.T, "s": np.float32(2)}
        peer, theirs, wait = "NumExpr", lambda: numexpr.evaluate("a + s * bt", names, out=a), int

    def ours() -> None:
        gpuspk.evaluate("A += s * B'", A=a, B=b, s=2)

    ours()
    assert (a[:100] == 2 * b.T[:100]).all()
    compiled_before = gpuspk.info().compilations
    show(f"A += s * B', {side} x {side}", peer, race(ours, theirs, 1, 5, wait))
    if on_gpu:
        show("the same, ten calls before a wait", peer, race(ours, theirs, 10, 5, wait))
    print(f"kernels compiled by the repeats: {gpuspk.info().compilations - compiled_before}")


def memory_growth() -> None:
    a = np.ones(2**30, np.float32)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gpuspk.evaluate("A = 2 * A + 1", A=a)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    assert a.min() == a.max() == 3
    print(f"a 4 GiB array in host memory: the peak memory grew by {growth / 1024:.1f} MiB")


def import_time() -> None:
    code = (
        "import numpy, time; t = time.perf_counter(); import gpuspk; print(time.perf_counter() - t)"
    )
    seconds = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)]
    print(f"import gpuspk, after NumPy: {statistics.median(seconds) * 1e3:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libgpuspk.so, for the C call")
    parser.add_argument("--side", type=int, default=16384, help="of the expression's matrices")
    arguments = parser.parse_args()
    about = gpuspk.info()
    print(f"{about.device_name}, {about.instruction_set}, {about.threads} threads")
    import_time()
    products(arguments.library, about.device != "cpu")
    expression(arguments.side, about.device != "cpu")
    memory_growth()


if __name__ == "__main__":
    main()
