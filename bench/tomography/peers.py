"""Compares first arrivals and a refraction line with other packages, in seconds of one core.

It needs fteikpy, scikit-fmm, pykonal and pygimli. Set OMP_NUM_THREADS=1 and NUMBA_NUM_THREADS=1.
"""

import argparse
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import skfmm
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial import KDTree

import gpuspk

Field = Callable[[Any, Any], Any]
TOP, GRADIENT, SIZE = 500.0, 30.0, 50.0


def timed(work: Callable[[], Any], runs: int = 1) -> tuple[float, Any]:
    least = np.inf
    for _ in range(runs):
        start = time.process_time()
        result = work()
        least = min(least, time.process_time() - start)
    return least, result


def by_gpuspk(velocity: Any, h: float, source: Any) -> Any:
    grid = gpuspk.Grid((-h / 2,) * velocity.ndim, (h,) * velocity.ndim, velocity.shape[::-1])
    return gpuspk.first_arrivals(1 / velocity, [source[::-1]], grid)[0]


def by_fteikpy(velocity: Any, h: float, source: Any) -> Any:
    import fteikpy

    cells = velocity[(slice(1, None),) * velocity.ndim] - GRADIENT * h / 2
    solver = fteikpy.Eikonal2D if velocity.ndim == 2 else fteikpy.Eikonal3D
    return solver(cells, (h,) * velocity.ndim).solve(source).grid


def by_skfmm(velocity: Any, h: float, source: Any) -> Any:
    start = np.ones_like(velocity)
    start[tuple(np.rint(source / h).astype(int))] = 0
    return skfmm.travel_time(start, velocity, dx=h)


def by_pykonal(velocity: Any, h: float, source: Any) -> Any:
    import pykonal

    volume = np.atleast_3d(velocity)
    solver = pykonal.EikonalSolver(coord_sys="cartesian")
    solver.velocity.min_coords, solver.velocity.node_intervals = (0, 0, 0), (h, h, h)
    solver.velocity.npts, solver.velocity.values = volume.shape, volume
    node = (*np.rint(source / h).astype(int), 0)[:3]
    solver.traveltime.values[node], solver.unknown[node] = 0, False
    solver.trial.push(*node)
    solver.solve()
    return solver.traveltime.values.reshape(velocity.shape)


def race_arrivals(shape: tuple[int, ...]) -> None:
    """The first axis is depth. Errors leave out the source's surroundings and the deepest fifth."""
    h = SIZE / shape[0]
    nodes = h * np.indices(shape)
    source = h * np.rint(np.array([7.7, 20.1, 27.4][: len(shape)]) / h)
    velocity = TOP + GRADIENT * nodes[0]
    squares = sum((axis - at) ** 2 for axis, at in zip(nodes, source, strict=True))
    speeds = velocity * (TOP + GRADIENT * source[0])
    exact = np.arccosh(1 + GRADIENT**2 * squares / (2 * speeds)) / GRADIENT
    judged = (squares > (10 * h) ** 2) & (nodes[0] < 0.8 * SIZE)
    for solve in (by_gpuspk, by_fteikpy, by_skfmm, by_pykonal):
        solve(velocity[(slice(8),) * len(shape)].copy(), h, h + 0 * source)  # fteikpy compiles
        seconds, times = timed(partial(solve, velocity, h, source), 3 if len(shape) == 2 else 1)
        error = abs(times[judged] / exact[judged] - 1).max()
        print(f"{shape} {solve.__name__[3:]:8} {seconds:6.3f} s, largest error {error:.4%}")


def step(x: Any) -> Any:
    return (1 + np.tanh(x)) / 2


def ridge(x: Any) -> Any:
    return 4 * np.cos(x / 19) - 0.04 * x


def valley(x: Any) -> Any:
    return -5 * np.exp(-(((x - 38) / 16) ** 2))


def gradient_with_body(x: Any, y: Any) -> Any:
    body = np.exp(-((x - 35) ** 2) / 60 - (ridge(x) - y - 7) ** 2 / 12)
    return 500 + 50 * np.maximum(ridge(x) - y, 0) + 400 * body


def buried_channel(x: Any, y: Any) -> Any:
    rock = -7 - 6 * np.exp(-(((x - 60) / 12) ** 2))
    return 600 + 20 * np.maximum(valley(x) - y, 0) + 1500 * step((rock - y) / 0.5)


def three_layers(x: Any, y: Any) -> Any:
    depth = ridge(x) - y
    return 400 + 800 * step((depth - 2.5) / 0.3) + 1300 * step((depth - 8 - 0.05 * x) / 0.3)


def simulate(surface: Callable[[Any], Any], velocity: Field, error: float) -> tuple[Any, ...]:
    """48 geophones 2 m apart and 13 shots, by scikit-fmm on nodes 0.1 m apart."""
    h = 0.1
    sensors = np.c_[2.0 * np.arange(48), surface(2.0 * np.arange(48))]
    axes = np.arange(-2, 96, h), np.arange(sensors[:, 1].min() - 42, sensors[:, 1].max() + 1, h)
    x, y = np.meshgrid(*axes, indexing="ij")
    speed = np.where(y > surface(x) + 1.01 * h, 60, velocity(x, y))
    pairs, times = [], []
    for shot in [*range(0, 48, 4), 47]:
        outside = np.hypot(x - sensors[shot, 0], y - sensors[shot, 1]) - 2.5 * h
        field = skfmm.travel_time(outside, speed, dx=h) + 2.5 * h / velocity(*sensors[shot])
        phones = np.delete(np.arange(48), shot)
        pairs += [(shot, phone) for phone in phones]
        times += list(RegularGridInterpolator(axes, field)(sensors[phones]))
    return sensors, np.array(pairs), np.random.default_rng(1).normal(times, error)


def by_pygimli(sensors: Any, pairs: Any, times: Any, error: float) -> Any:
    from pygimli.physics import traveltime

    data = traveltime.DataContainerTT()
    for sensor in sensors:
        data.createSensor(sensor)
    data.resize(len(times))
    data["s"], data["g"], data["t"] = pairs[:, 0], pairs[:, 1], times
    data["err"], data["valid"] = np.full(len(times), error), np.ones(len(times))
    manager = traveltime.TravelTimeManager(data)
    manager.invert(verbose=False)
    return manager


def race_line(surface: Callable[[Any], Any], velocity: Field, error: float = 5e-4) -> None:
    """Both images are judged at the centres of pyGIMLi's cells that its rays cross."""
    import pygimli

    pygimli.setLogLevel(logging.ERROR)
    sensors, pairs, times = simulate(surface, velocity, error)
    rays = sensors[pairs].reshape(-1, 4)
    ours, image = timed(partial(gpuspk.reconstruct, rays, times, progress=False), 3)
    theirs, manager = timed(partial(by_pygimli, sensors, pairs, times, error))
    crossed = np.array(manager.rayCoverage()) > 0
    points = np.array(manager.paraDomain.cellCenters())[crossed, :2]
    ground = np.isfinite(image.slowness)
    centres = np.stack(np.meshgrid(*image.grid.centres()), axis=-1)[ground]
    found = image.velocity[ground][KDTree(centres).query(points)[1]]
    errors = [
        np.sqrt(np.mean((v - velocity(*points.T)) ** 2))
        for v in (found, np.array(manager.model)[crossed])
    ]
    print(
        f"{velocity.__name__}: {ours:.2f} s, {errors[0]:.0f} m/s off, misfit {image.rms / error:.2f}; "
        f"pyGIMLi {theirs:.2f} s, {errors[1]:.0f} m/s off, misfit {manager.inv.chi2() ** 0.5:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=["arrivals", "lines"])
    if parser.parse_args().race == "arrivals":
        race_arrivals((500, 500))
        race_arrivals((128, 128, 128))
    else:
        race_line(ridge, gradient_with_body)
        race_line(valley, buried_channel)
        race_line(ridge, three_layers)


if __name__ == "__main__":
    main()
