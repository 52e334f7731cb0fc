"""Simulates noisy travel times between two boreholes, and finds a slow body again."""

import matplotlib.pyplot as plt
import numpy as np

import gpuspk

depths = np.linspace(0.25, 19.75, 30)
sensors = np.c_[np.zeros(30), depths], np.c_[np.full(30, 10), depths]
grid = gpuspk.Grid(origin=(0, 0), spacing=(0.25, 0.25), shape=(40, 80))
x, depth = np.meshgrid(*grid.centres())
velocity = 2000 - 300 * np.exp(-((x - 4) ** 2 + (depth - 8) ** 2) / 5)

times = gpuspk.Geometry(sensors, grid, slowness=1 / velocity).project(1 / velocity)
times += np.random.default_rng(0).normal(0, 1e-5, times.shape)

image = gpuspk.reconstruct(sensors, times)
print(image)
image.plot(depth_down=True)
plt.savefig("tomography.png")
