import pickle

import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal

import gpuspk
from gpuspk import Geometry, Grid, reconstruct

GRID = Grid((0, 0), (1, 1), (8, 10))
DEPTHS = np.linspace(0.25, 9.75, 16)
EMITTERS, RECEIVERS = np.c_[0 * DEPTHS, DEPTHS], np.c_[0 * DEPTHS + 8, DEPTHS][:15]
RAYS = np.array([[*e, *r] for e in EMITTERS for r in RECEIVERS])
LENGTHS = np.hypot(8, RAYS[:, 3] - RAYS[:, 1])
LAYERED = np.linspace(1, 1.5, 10)[:, None] * np.ones(8)


def test_projections_are_like_their_operand(kind, rng):
    G = Geometry((kind.make(EMITTERS), kind.make(RECEIVERS)), GRID, dtype="float32")
    matrix, times = G.to_sparse().toarray(), rng.random((16, 15), np.float32)
    kind.check(G @ kind.make(np.ones((10, 8), np.float32)), LENGTHS.reshape(16, 15), rtol=1e-5)
    spread = matrix.T @ times.ravel()
    kind.check(G.backproject(kind.make(times)), spread.reshape(10, 8), rtol=1e-5)
    kind.check(G.T @ kind.make(times.ravel()), spread, rtol=1e-5)
    columns = rng.random((80, 3), np.float32)
    kind.check(G @ kind.make(columns), matrix @ columns, rtol=1e-5)


def test_scipy_takes_a_geometry_as_an_operator():
    G = Geometry(RAYS, GRID)
    times = G.project(LAYERED)
    assert_allclose(G @ scipy.sparse.linalg.lsqr(G, times)[0], times, rtol=1e-3)
    assert_allclose(G @ gpuspk.solve(G, times, damp=1e-3), times, rtol=1e-3)


def test_gradients_reach_the_volume(torch):
    G = Geometry(RAYS[::9], GRID)
    assert torch.autograd.gradcheck(G.project, torch.tensor(LAYERED, requires_grad=True))


def test_a_grid_is_fitted_and_a_mask_applies():
    mask = np.arange(240) % 2 == 0
    G = Geometry(RAYS, spacing=0.5, mask=mask)
    assert G.grid.spacing == (0.5, 0.5)
    assert_allclose(G.project(np.ones(G.grid.volume_shape)), LENGTHS * mask)


def test_an_image_is_like_the_times(kind):
    times = Geometry(RAYS, GRID).project(LAYERED).astype(np.float32)
    image = reconstruct(RAYS, kind.make(times), grid=GRID)
    kind.check(image.slowness, LAYERED, rtol=0.02)
    kind.check(image.velocity, 1 / LAYERED, rtol=0.02)
    assert image.grid == GRID and image.converged


def test_bad_picks_are_set_aside(rng):
    times = Geometry(RAYS, GRID).project(LAYERED) + rng.normal(0, 0.01, 240)
    times[3], times[100] = np.nan, 3 * times[100]
    image = reconstruct((EMITTERS, RECEIVERS), times.reshape(16, 15), errors=0.01, grid=GRID)
    image = pickle.loads(pickle.dumps(image))
    assert (image.uses[0, 3], image.uses.flat[100]) == (2, 4)
    assert image.velocity.shape == image.grid.volume_shape and image.chi_square < 2


def test_options_reach_the_job():
    times = Geometry(RAYS, GRID).project(LAYERED)
    options = {"grid": GRID, "method": "tv", "lambda_": 0.1, "tolerance": 1e-3}
    bounded = reconstruct(RAYS, times, upper=1.4, **options)
    assert bounded.lambda_ == 0.1 and bounded.slowness.max() == pytest.approx(1.4)
    delays = reconstruct(RAYS, times - LENGTHS / 0.8, grid=GRID, reference_velocity=0.8)
    assert_allclose(delays.slowness, LAYERED, rtol=0.02)
    with pytest.warns(gpuspk.ResultWarning, match="2 iterations"):
        reconstruct(RAYS, times, lambda_=0.1, iterations=2)


def test_a_file_gives_the_same_image_and_its_units(tmp_path):
    times = Geometry(RAYS, GRID).project(LAYERED)
    header = "sx (m),sy (m),rx (m),ry (m),time (ms)"
    np.savetxt(tmp_path / "p.csv", np.c_[RAYS, times], delimiter=",", header=header, comments="")
    image = reconstruct(tmp_path / "p.csv", spacing=1)
    assert image.velocity_unit == "m/ms"
    assert_array_equal(image.slowness, reconstruct(RAYS, times, spacing=1).slowness)


def test_a_plot_has_the_grid_and_the_velocity():
    pytest.importorskip("matplotlib")
    image = reconstruct(RAYS, LENGTHS / 2, grid=GRID)
    ax = image.plot(depth_down=True)
    assert (ax.get_xlim(), ax.get_ylim()) == ((0, 8), (10, 0))
    assert_allclose(ax.images[0].get_array(), 2)


@pytest.mark.parametrize(
    "rays, times, options, error, words",
    [
        (RAYS, LENGTHS[1:], {}, ValueError, "239"),
        (RAYS[:, :3], LENGTHS, {}, ValueError, "segments"),
        (RAYS, None, {}, TypeError, "times"),
        (RAYS, LENGTHS, {"spacing": (1, 1, 1)}, ValueError, "each axis"),
        (RAYS, LENGTHS, {"grid": GRID, "shape": 4}, ValueError, "shape has no place"),
        (RAYS, LENGTHS, {"method": "cg"}, ValueError, "'lsqr', 'tv'"),
        (RAYS, LENGTHS, {"lambda_": -1}, ValueError, "lambda_ is -1"),
        (RAYS, LENGTHS, {"upper": 2}, ValueError, "TV|tv"),
        ("none.csv", None, {}, FileNotFoundError, "none.csv"),
    ],
)
def test_mistakes_are_named(rays, times, options, error, words):
    with pytest.raises(error, match=words):
        reconstruct(rays, times, **options)


def test_first_arrivals_and_bent_rays_agree_with_a_gradient(kind):
    grid = Grid((0, -20), (0.5, 0.5), (80, 40))
    x, y = np.meshgrid(*grid.centres())
    slowness = kind.make((1 / (500 - 30 * y)).astype(np.float32))
    exact = np.arccosh(1 + 900 * ((x - 2) ** 2 + (y + 3) ** 2) / (1180 * (500 - 30 * y))) / 30
    kind.check(gpuspk.first_arrivals(slowness, [[2, -3]], grid)[0, 20:], exact[20:], rtol=2e-3)
    rays = [[2, -3, x[30, 70], y[30, 70]], [1, -1, 2, -1]]
    G = Geometry(rays, grid, slowness=slowness, mask=[1, 0], dtype="float32")
    kind.check(G.project(slowness), [exact[30, 70], 0], rtol=1e-3)
    path, masked = G.paths()
    assert_allclose(path[[0, -1]].ravel(), rays[0], atol=1e-4)
    assert path[:, 1].min() < -8 and len(masked) == 0


def test_a_refraction_line_bends_by_itself(rng):
    rays = np.array([[s, 0, r, 0] for s in range(-1, 48, 8) for r in range(0, 48, 2)], float)
    times = np.arcsinh(0.03 * abs(rays[:, 2] - rays[:, 0])) / 15 + rng.normal(0, 1e-4, len(rays))
    image = reconstruct(rays, times, depth_down=True)
    truth = 500 + 30 * np.meshgrid(*image.grid.centres())[1]
    assert image.model == "bent"
    assert_allclose(image.velocity[image.coverage > 0], truth[image.coverage > 0], rtol=0.05)


def test_attenuation_keeps_its_sign():
    truth = LAYERED - 1.2
    image = reconstruct(
        RAYS, Geometry(RAYS, GRID).project(truth), grid=GRID, quantity="attenuation"
    )
    assert_allclose(image.slowness, truth, atol=0.03)
    with pytest.raises(ValueError, match="no velocity"):
        _ = image.velocity
    pytest.importorskip("matplotlib")
    assert_allclose(image.plot().images[0].get_array(), truth, atol=0.03)


def test_the_kind_of_medium_decides_between_a_delay_and_anisotropy():
    early = LENGTHS * 1.25 - 0.5
    image = reconstruct(RAYS, early, medium="isotropic")
    assert_allclose(image.shot_delays, -0.5, atol=0.05)
    assert not np.any(reconstruct(RAYS, early, medium="anisotropic").shot_delays)
    with pytest.raises(ValueError, match="medium"):
        reconstruct(RAYS, early, medium="layered")
