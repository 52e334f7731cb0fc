"""Arrays on their way in and out, through evaluate."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse

import gpuspk
from gpuspk import evaluate


def test_a_target_is_changed_in_place_and_returned(kind, rng):
    a, b = rng.random((2, 5, 5), np.float32)
    target = kind.make(a)
    if not kind.writable:
        with pytest.raises(ValueError, match="read-only"):
            evaluate("A += s * B'", A=target, B=kind.make(b), s=2)
        kind.check(target, a)
        return
    assert evaluate("A += s * B'", A=target, B=kind.make(b), s=2) is target
    kind.check(target, a + 2 * b.T)


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (2, 3, 4, 5)])
def test_a_new_result_is_like_the_input(kind, rng, shape):
    b = np.asarray(rng.random(shape, np.float32))
    kind.check(evaluate("C = B * c + 1", c=np.array(3, np.uint8), B=kind.make(b)), b * 3 + 1)


def test_types_that_the_library_lacks_are_widened(kind):
    for dtype in (bool, np.int8):
        b = np.array([1, 0, -3]).astype(dtype)
        kind.check(evaluate("C = B * 300", B=kind.make(b)), b.astype(float) * 300)


def _layouts(a):
    padded = np.zeros(a.shape, [("flag", "u1"), ("value", a.dtype)])
    padded["value"] = a
    wide = np.zeros((2 * a.shape[0], 3 * a.shape[1]))[::-2, ::3]
    wide[:] = a
    return {"fortran": np.asfortranarray(a), "strided": wide, "unaligned": padded["value"]} | {
        "big-endian": a.astype(">f8")
    }


@pytest.mark.parametrize("layout", ["fortran", "strided", "unaligned", "big-endian"])
def test_any_layout_is_read_and_written(rng, layout):
    a, b = rng.random((2, 6, 4))
    target = _layouts(a)[layout]
    evaluate("A -= B", A=target, B=_layouts(b)[layout])
    np.testing.assert_array_equal(target, a - b)


def test_overlap_reads_before_it_writes(rng):
    a = rng.random((40, 40))
    expected = a + a.T + a[::-1]
    np.testing.assert_array_equal(evaluate("A = A + A' + B", A=a, B=a[::-1]), expected)


def test_read_only_arrays_are_read_and_never_written(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(4.0))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    for a in (mapped, np.frombuffer(np.arange(4.0).tobytes()), np.broadcast_to(2.0, 4)):
        before = np.array(a)
        np.testing.assert_array_equal(evaluate("C = 2 * A", A=a), 2 * before)
        with pytest.raises(ValueError, match="A is read-only"):
            evaluate("A += 1", A=a)
        with pytest.raises(ValueError, match="out is read-only"):
            gpuspk.Sparse(np.eye(4)).matmul(np.ones(4), out=a)
        np.testing.assert_array_equal(a, before)


def test_integers_stay_exact():
    big = 2**60 + 1
    assert evaluate("A += n", A=np.array([2]), n=big)[0] == big + 2
    assert evaluate("C = A - n", A=np.array([big + 5], np.uint64), n=np.int64(big))[0] == 5
    with pytest.raises(ValueError, match="too large"):
        evaluate("C = A", A=np.array([2**63], np.uint64))


def test_an_update_never_drops_fractions():
    a, halves = np.int32([1, 2]), np.float32([0.5, 1.5])
    for text, operands in (("A += s", {"s": 0.5}), ("A /= 2", {}), ("A *= B'", {"B": halves})):
        with pytest.raises(TypeError, match="int32, and would lose"):
            evaluate(text, A=a, **operands)
    np.testing.assert_array_equal(evaluate("A += s * (B > 1)", A=a, B=halves, s=3), [1, 5])
    np.testing.assert_array_equal(evaluate("A = A * B", A=a, B=halves), [0, 7])


def test_sparse_operands_stay_sparse_where_they_can(rng):
    m = scipy.sparse.random_array((6, 6), density=0.3, random_state=rng)
    dense, row = m.toarray(), rng.random(6)
    result = evaluate("C = A * r + B'", A=gpuspk.Sparse(m).T, B=m, r=row)
    assert result.nnz == m.nnz
    np.testing.assert_allclose(result.toarray(), dense.T * row + dense.T)
    np.testing.assert_allclose(evaluate("C = A + 1", A=m), dense + 1)
    np.testing.assert_allclose(evaluate("D -= A", D=np.ones((6, 6)), A=m), 1 - dense)


@pytest.mark.parametrize(
    "text, operands, error, words",
    [
        ("A = (B", {}, ValueError, "column"),
        ("A = B\0", {}, ValueError, "null"),
        (b"A = B", {}, TypeError, "must be a str"),
        ("A = B + C", {"B": 1}, ValueError, "C"),
        ("A = B", {"a": np.ones(2), "B": 1}, ValueError, "a is given"),
        ("A = B", {"A": np.ones(2), "B": np.ones(3)}, ValueError, "broadcast"),
        ("A = B", {"B": np.ones((1,) * 5)}, ValueError, "5"),
        ("A = B", {"B": np.ones(2, complex)}, TypeError, "complex128"),
        ("A = B", {"B": "text"}, TypeError, "str"),
        ("A = B", {"B": None}, TypeError, "NoneType"),
        ("A = B", {"B": np.ma.array([1], mask=True)}, TypeError, "mask"),
        ("A += 1", {"A": [1.0]}, TypeError, "list"),
        ("A += 1", {"A": 1.0}, TypeError, "float"),
        ("A += 1", {"A": np.ones(2, np.uint16)}, TypeError, "uint16"),
        ("A += 1", {"A": scipy.sparse.eye(2)}, TypeError, "dense array"),
    ],
)
def test_mistakes_are_named(text, operands, error, words):
    with pytest.raises(error, match=words):
        evaluate(text, **operands)


def test_too_large_a_result_is_a_memory_error():
    row = np.ones(2**22, np.float32)
    with pytest.raises(MemoryError, match="bytes"):
        evaluate("C = A * B", A=row, B=row[:, None])
    gpuspk.configure(memory_limit=2**20)
    with pytest.raises(MemoryError, match="memory_limit"):
        evaluate("C = 2 * A", A=row)


def test_a_result_outlives_its_inputs_and_its_context():
    b = np.arange(1000.0)
    watcher = weakref.ref(b)
    view = evaluate("C = B + 1", B=b)[10:]
    del b
    gpuspk.configure()
    gc.collect()
    evaluate("C = B * 0", B=np.arange(1000.0))
    assert watcher() is None and view.flags.writeable
    np.testing.assert_array_equal(view, np.arange(11.0, 1001))


def test_a_large_array_is_not_copied(python):
    growth = python(
        """
        import resource, numpy as np, gpuspk
        gpuspk.configure(device="cpu")
        a, b = np.ones((2, 4096, 4096), np.float32)
        b.flags.writeable = False
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        gpuspk.evaluate("A += 2 * B'", A=a[::-1], B=b)
        assert a.min() == a.max() == 3
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
        """
    )
    assert int(growth) < 16 * 1024  # in KiB; each array has 64 MiB


def test_a_repeat_parses_and_compiles_nothing():
    a = np.ones((8, 8))
    evaluate("A += s * A'", A=a, s=2)
    remembered = gpuspk._context.context_on().expressions
    first = remembered["A += s * A'"], gpuspk.info().compilations
    evaluate("A += s * A'", A=a, s=0.5)
    assert (remembered["A += s * A'"], gpuspk.info().compilations) == first


def test_torch_views_and_gradients(torch):
    a = torch.arange(6.0).reshape(2, 3)
    evaluate("A *= B", A=a.T, B=torch.tensor([2.0, 3], dtype=torch.bfloat16))
    assert a.tolist() == [[0, 2, 4], [9, 12, 15]]
    weight = torch.ones(2, 3, requires_grad=True)
    with pytest.raises(ValueError, match="no gradient"):
        evaluate("C = 2 * W", W=weight)
    loss = (weight * a).sum()
    evaluate("A += 1", A=a)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with torch.no_grad():
        assert evaluate("W -= 0.5", W=weight).sum() == 3
    with torch.inference_mode():
        assert evaluate("A += 1", A=torch.zeros(2)).sum() == 2


def test_jax_cannot_trace_a_call():
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda x: evaluate("C = 2 * A", A=x))(np.ones(2))
