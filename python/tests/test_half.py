"""float16 and bfloat16 in each library's arrays."""

import pickle
import sys

import numpy as np
import pytest

import gpuspk


class Halves:
    """Makes one kind of array in one half type, and reads such arrays back."""

    def __init__(self, kind, name):
        self.kind, self.name = kind, name
        self.is_torch = type(kind.make(np.zeros(1))).__module__.startswith("torch")
        self.spacing = 2.0**-10 if name == "float16" else 2.0**-7
        if name == "bfloat16" and not self.is_torch:
            pytest.importorskip("ml_dtypes")
            if type(kind.make(np.zeros(1))).__module__.startswith("cupy"):
                pytest.importorskip("cupy", minversion="14")

    def make(self, values):
        x = self.kind.make(np.asarray(values, np.float32))
        return (
            x.to(getattr(sys.modules["torch"], self.name)) if self.is_torch else x.astype(self.name)
        )

    def read(self, x):
        wide = x.float() if self.is_torch else x.astype("float32")
        return self.kind.to_numpy(wide).astype(float)

    def check(self, result, expected):
        """The result has this type, and is the expected one rounded to it."""
        like = self.make([0])
        assert (type(result), result.dtype) == (type(like), like.dtype)
        assert self.kind.describe(result) == self.kind.describe(like)
        np.testing.assert_allclose(self.read(result), expected, 0.51 * self.spacing, 1e-5)


@pytest.fixture(params=["float16", "bfloat16"])
def halves(request, kind):
    return Halves(kind, request.param)


def test_an_expression_rounds_once_and_keeps_the_type(halves, rng):
    a, b = halves.make(rng.normal(size=(5, 33))), halves.make(rng.normal(size=(33, 5)))
    expected = halves.read(a) + halves.read(b).T / 1000
    halves.check(gpuspk.evaluate("C = (A * 1e5 + B' * 100) / 1e5", A=a, B=b), expected)
    halves.check(gpuspk.evaluate("C = -A", A=halves.make(2.5)), -2.5)
    if halves.kind.writable:
        gpuspk.evaluate("A += B / 1000", A=a.T, B=b)
        halves.check(a, expected)


def test_a_product_sums_in_float32(halves, rng):
    a, b = halves.make(rng.random((2, 3, 3000))), halves.make(rng.random((5, 3000)))
    halves.check(gpuspk.matmul(a, b.T), halves.read(a) @ halves.read(b).T)


def test_other_results_are_float32(halves):
    x, singles = halves.make([0.5, -3]), halves.kind.make(np.array([1e-3, 1], np.float32))
    halves.kind.check(gpuspk.evaluate("C = X + S", X=x, S=singles), [0.501, -2], rtol=1e-6)
    a = halves.make([[4, 0], [0, 2**-14]])
    solution = gpuspk.solve(a, halves.make([1, 8]))
    halves.kind.check(solution, [0.25, 2**17], rtol=1e-6)
    assert solution.dtype == singles.dtype
    halves.kind.check(gpuspk.Sparse(a) @ x, [2, -3 * 2**-14])


def test_a_network_keeps_half_weights_and_follows_its_inputs(halves, rng):
    w = halves.make(rng.normal(size=(70, 33)) * (rng.random((70, 33)) < 0.4))
    x = halves.make(rng.normal(size=(3, 70)))
    expected = halves.read(x) @ halves.read(w) + 0.5
    net = gpuspk.Network([(w, 0.5)])
    twin = pickle.loads(pickle.dumps(net))
    for each in net, twin:
        halves.check(each(x), expected)
        assert gpuspk._libraries.is_half(gpuspk._libraries.DTYPES[each._handle.layer_dtype(0)])
    halves.kind.check(net(halves.kind.make(halves.read(x).astype(np.float32))), expected, atol=1e-5)
    exact = pickle.loads(pickle.dumps(gpuspk.Network([(w, 0.5)], precision="f32")))
    halves.kind.check(exact(x), expected, atol=1e-5)


def test_a_networks_precision_rounds_its_numbers(tmp_path):
    np.savez(tmp_path / "m.npz", **{"fc.weight": np.array([[1 + 2**-9 + 2**-12]])})
    for precision, expected in ("f32", 1 + 2**-9 + 2**-12), ("f16", 1 + 2**-9), ("bf16", 1):
        y = gpuspk.Network.load(tmp_path / "m.npz", precision=precision)(np.ones(1))
        assert (y.dtype, y[0]) == (np.float32, expected)
    with pytest.raises(ValueError, match="'half', not one of"):
        gpuspk.Network([(np.ones((1, 1)),)], precision="half")


def test_mixed_half_types_give_float32(torch):
    a, b = torch.tensor([1 + 2**-10]).half(), torch.tensor([2.0**20]).bfloat16()
    for result in gpuspk.evaluate("C = A * B", A=a, B=b), gpuspk.matmul(a, b):
        assert (result.dtype, result.item()) == (torch.float32, 2**20 + 2**10)
