"""Threads, signals, fork, progress and imports."""

import os
import pty
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gpuspk

# A solve that only an exception ends. Its residual falls too slowly to reach zero.
ENDLESS = """
import numpy as np, scipy.sparse, gpuspk
A = gpuspk.Sparse(scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (200000, 200000)))
def endless(**options):
    b = np.ones(A.shape[0])
    gpuspk.solve(A, b, method="lsqr", tolerance=1e-300, iterations=10**12, **options)
"""


@pytest.fixture
def endless():
    names = {}
    exec(ENDLESS, names)
    return names["endless"]


def test_threads_share_objects_and_make_their_own(rng):
    m = scipy.sparse.random_array((300, 300), density=0.1, random_state=rng)
    S, xs = gpuspk.Sparse(m), rng.random((8, 300))
    net = gpuspk.Network([(m, 0, "relu")])

    def work(x):
        own = gpuspk.Sparse(m.T)
        for _ in range(20):
            results = S @ x, S.T @ x, net(x), (own @ S) @ x, gpuspk.evaluate("C = 2 * X", X=x)
        return results

    with ThreadPoolExecutor(4) as pool:
        for x, results in zip(xs, pool.map(work, xs), strict=True):
            assert_allclose(results[0], m @ x)
            assert_array_equal(results, work(x))


def test_ctrl_c_from_another_thread_stops_a_call(endless):
    """That thread runs only because the call has released the GIL."""
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            endless()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert gpuspk.solve([[2.0]], [4.0]) == 2


def test_ctrl_c_stops_a_factorisation():
    """It would take many seconds, and the signal comes once it has begun."""
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(36, 36))
    A = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line)
    seen = []

    def interrupt(done, total):
        seen.append((done, total))
        if total > 1:
            threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            gpuspk.Solver(A, method="direct", progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert seen[-1][0] < seen[-1][1] == 36**3


def cancel(done, total):
    assert 0 <= done <= total
    raise ZeroDivisionError


def test_a_progress_function_can_cancel_every_long_call(endless, rng):
    S = gpuspk.Sparse(rng.random((50, 50)))
    rays = np.c_[np.zeros(50), rng.random(50), np.ones(50), rng.random(50)]
    samples, templates = rng.normal(size=(9000, 2)), rng.normal(size=(1, 20, 2))
    calls = [
        endless,
        lambda **o: S.product(S, **o),
        lambda **o: gpuspk.Network([(S,)])(np.ones((4, 50)), **o),
        lambda **o: gpuspk.reconstruct(rays, np.hypot(1, rays[:, 3] - rays[:, 1]), **o),
        lambda **o: gpuspk.match(samples, templates, rate=3e4, preprocess="none", **o),
    ]
    for call in calls:
        with pytest.raises(ZeroDivisionError):
            call(progress=cancel)


def test_a_callback_cannot_reenter(endless):
    with pytest.raises(RuntimeError, match="from within"):
        endless(progress=lambda *_: gpuspk.evaluate("C = 1"))


def test_a_terminal_and_a_notebook_show_progress_and_a_pipe_does_not(python):
    script = f"""{ENDLESS}
import io, signal, sys
gpuspk._progress._QUIET_SECONDS = 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
notebook = type("OutStream", (io.StringIO,), {{"__module__": "ipykernel.iostream"}})()
pipe = io.StringIO()
for sys.stderr in (sys.stderr, notebook, pipe):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1)
        endless()
    except KeyboardInterrupt:
        pass
print(notebook.getvalue().startswith("\\rsolving ["), repr(pipe.getvalue()))
"""
    ours, theirs = pty.openpty()
    assert python(script, stderr=theirs) == "True ''"
    shown = os.read(ours, 65536)
    assert shown.startswith(b"\rsolving [") and shown.endswith(b"  \r")
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(python, method):
    script = f"""
        import multiprocessing, numpy as np, gpuspk
        a = np.random.default_rng(0).random((400, 400))
        S = gpuspk.Sparse(a)
        def work(net):
            x = np.ones((400, 50))
            return S @ x, net(x.T).T, gpuspk.solve(a, x), gpuspk.evaluate("C = A * A'", A=a)[:, :50]
        if __name__ == "__main__":
            net = gpuspk.Network([(S, 1, "tanh")])
            expected = work(net)
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(all(np.array_equal(each, expected) for each in pool.map(work, [net] * 2)))
        """
    assert python(script, GPUSPK_BACKEND="omp", OMP_NUM_THREADS="2") == "True"


def test_a_fork_and_an_exit_during_another_threads_call(python):
    script = f"""{ENDLESS}
import os, threading
gpuspk._context._FORK_WAIT_SECONDS = 0.1
running = threading.Event()
options = {{"progress": lambda done, _: done and running.set()}}
threading.Thread(target=endless, kwargs=options, daemon=True).start()
running.wait()
if os.fork() == 0:
    try:
        A @ np.ones(A.shape[1])
    except RuntimeError as error:
        del A
        print("forked" in str(error), gpuspk.Sparse(np.eye(2)) @ [1, 2], flush=True)
    os._exit(0)
assert os.wait()[1] == 0
class Slow:  # keeps the interpreter shutting down until that thread has asked for the GIL
    def __del__(self, sleep=__import__("time").sleep):
        sleep(0.5)
__import__("sys").slow = Slow()
"""
    assert python(script, GPUSPK_BACKEND="omp") == "True [1. 2.]"


def test_an_import_loads_only_numpy(python):
    script = """
        import sys, numpy
        before = set(sys.modules)
        import gpuspk
        print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
        print(any(name in open("/proc/self/maps").read() for name in ("libcuda", "libopenblas")))
        """
    assert python(script).split() == ["{'gpuspk'}", "False"]


@pytest.mark.parametrize("order", ["torch, gpuspk", "gpuspk, torch"])
def test_either_order_of_imports_beside_pytorch(torch, python, order):
    script = f"""
        import {order}
        torch.manual_seed(0)
        torch.set_num_threads(1)
        gpuspk.configure(threads=2)
        a = torch.rand(300, 300, dtype=torch.float64)
        x = gpuspk.solve(a, gpuspk.Sparse(a) @ a)
        print(torch.allclose(x, a), torch.get_num_threads())
        """
    assert python(script) == "True 1"


def test_devices_are_checked():
    with pytest.raises(ValueError, match="'tpu'"):
        gpuspk.configure(device="tpu")
    with pytest.raises(ValueError, match="threads is 0"):
        gpuspk.configure(threads=0)
    with pytest.raises((RuntimeError, ValueError), match="CUDA|cuda|device"):
        gpuspk.Sparse(np.eye(2), device="cuda:99")
