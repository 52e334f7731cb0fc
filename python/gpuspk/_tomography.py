"""Straight and bent rays through a grid, and images from their travel times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from ._call import Call, Path, encoded, is_path, refuse_gradients
from ._errors import warn
from ._libraries import DTYPES, Array, NDArray, Shape, as_array, real_code, to_host
from ._operator import Operator
from ._progress import Progress
from ._sparse import Sparse, from_handle

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rays = Array | tuple[Array, Array]


class Grid(NamedTuple):
    """Cells in two or three dimensions. All three fields are in the order x, y, z.

    Cell i of an axis starts at origin + i * spacing. A volume has its axes in the reverse order.

    >>> gpuspk.Grid(origin=(0, 0), spacing=(0.5, 1), shape=(4, 3)).volume_shape
    (3, 4)
    """

    origin: tuple[float, ...]
    spacing: tuple[float, ...]
    shape: tuple[int, ...]

    @property
    def volume_shape(self) -> Shape:
        """The shape of an array with a value for each cell: [y][x] or [z][y][x]."""
        return tuple(self.shape[::-1])

    def centres(self) -> tuple[NDArray, ...]:
        """Give the coordinates of the cells' centres along x, y and z."""
        return tuple(o + (np.arange(n) + 0.5) * h for o, h, n in zip(*self, strict=True))


def _ray_arrays(rays: Rays, mask: Array | None) -> dict[str, Array]:
    if isinstance(rays, tuple) and len(rays) == 2 and min(as_array(x).ndim for x in rays) > 1:
        arrays = {"emitters": as_array(rays[0]), "receivers": as_array(rays[1])}
    else:
        arrays = {"segments": as_array(rays)}
    return arrays if mask is None else arrays | {"mask": as_array(mask)}


def _dimensions(arrays: dict[str, Array]) -> int | None:
    for name, per_axis in (("segments", 2), ("emitters", 1)):
        if name in arrays and arrays[name].ndim > 1:
            return {2 * per_axis: 2, 3 * per_axis: 3}.get(arrays[name].shape[-1])
    return None


def _grid_options(grid: Grid | None, ndim: int | None, **parts: Any) -> dict[str, Any]:
    """Give what is known of each axis of the grid. One number serves for all axes."""
    known = {name: part for name, part in parts.items() if part is not None}
    if grid is not None:
        if known:
            raise ValueError(f"{next(iter(known))} has no place beside a whole grid")
        known = Grid(*grid)._asdict()
    lengths = {len(part) for part in known.values() if np.ndim(part)} | ({ndim} if ndim else set())
    if len(lengths) > 1 or max(lengths, default=3) > 3:
        raise ValueError(f"{', '.join(known)} must have a number for each axis of the rays")
    count = max(lengths, default=3)
    lists = {name: np.broadcast_to(part, count).tolist() for name, part in known.items()}
    axes = [{name: part[axis] for name, part in lists.items()} for axis in range(count)]
    return {"axes": axes, "ndim": max(lengths, default=0)}


def _grid_from(fields: Sequence[Sequence[Any]]) -> Grid:
    return Grid(*map(tuple, fields))


def first_arrivals(slowness: Array, sources: Array, grid: Grid) -> Array:
    """Solve the eikonal equation: give the time from each source to the centre of every cell.

    Args:
        slowness: A volume, [y][x] or [z][y][x]. NaN is air, which gets an infinite time.
        sources: A row `x y [z]` for each source, anywhere in the grid.
        grid: The cells.

    Returns:
        A volume for each source.

    >>> grid = gpuspk.Grid((0, 0), (1, 1), (4, 1))
    >>> gpuspk.first_arrivals(np.full((1, 4), 2.0), [[0.5, 0.5]], grid).round(3)
    array([[[0., 2., 4., 6.]]])
    """
    arrays = as_array(slowness), as_array(sources)
    refuse_gradients(*arrays)
    with Call(arrays) as call:
        volume, points = (call.tensor(x) for x in arrays)
        return call.results(_core.first_arrivals(volume, points, _grid_options(grid, None)))[
            "times"
        ]


class Geometry(Operator):
    """Rays through a grid, as a matrix of rays x cells that is never stored.

    `G @ x` and `G.T @ t` work as for a `Sparse`, on flat vectors, and carry gradients in PyTorch.
    `project` and `backproject` do the same with the natural shapes.

    Args:
        rays: An array with a row `sx sy [sz] rx ry [rz]` for each ray. Or a tuple of emitters and
            receivers, each with rows `x y [z]`, for the rays between all pairs.
        grid: The cells. Without one, they are fitted around the rays.
        origin, spacing, shape: The parts of a fitted grid that you want to set.
        mask: 0 for each ray to leave out.
        model: "exact" weighs a cell by the ray's length in it, and "bresenham" weighs all alike.
            "bent" follows the first arrivals through `slowness`, and is the default beside one.
        slowness: The volume that bends the rays. Their paths then stay fixed, so the operator
            gives this volume's times, and is their derivative.
        scale: Bresenham's weight. The default is the ray's length over its cells.
        dtype: float32 or float64, in which it computes.
        device: Such as "cpu" or "cuda:1". The default is the GPU that the rays are on, if any.

    Attributes:
        grid: The complete grid.
        rays_shape: (rays,) or (emitters, receivers).

    >>> G = gpuspk.Geometry([[0, 0.5, 4, 0.5]], gpuspk.Grid((0, 0), (1, 1), (4, 2)))
    >>> G.project(np.full((2, 4), 0.5))
    array([2.])
    """

    _handle: _core.Operator

    def __init__(
        self,
        rays: Rays,
        grid: Grid | None = None,
        *,
        origin: float | Sequence[float] | None = None,
        spacing: float | Sequence[float] | None = None,
        shape: int | Sequence[int] | None = None,
        mask: Array | None = None,
        model: str | None = None,
        slowness: Array | None = None,
        scale: float | None = None,
        dtype: Any = np.float64,
        device: object = None,
    ) -> None:
        arrays = _ray_arrays(rays, mask)
        model = model or ("exact" if slowness is None else "bent")
        if slowness is not None:
            arrays["slowness"] = as_array(slowness)
            refuse_gradients(arrays["slowness"])
            if grid is None and shape is None:
                shape = tuple(arrays["slowness"].shape)[::-1]
        known = _grid_options(
            grid, _dimensions(arrays), origin=origin, spacing=spacing, shape=shape
        )
        self._dtype = DTYPES[real_code(dtype) or _core.DTYPE_CODES[np.dtype(np.float64)]]
        options = {"model": model, "scale": scale, "dtype": _core.DTYPE_CODES[self._dtype]}
        with Call(arrays.values(), device=device) as call:
            tensors = {name: call.tensor(x) for name, x in arrays.items()}
            self.grid = _grid_from(_core.fit_grid(call.core, tensors | known))
            known = _grid_options(self.grid, None)
            self._geometry = _core.Geometry.create(call.core, tensors | options | known)
            self._context, self._handle = call.context, self._geometry.to_operator()
        if "segments" in arrays:
            self.rays_shape: Shape = tuple(arrays["segments"].shape[:-1])
        else:
            self.rays_shape = (*arrays["emitters"].shape[:-1], arrays["receivers"].shape[-2])
        self._shape = math.prod(self.rays_shape), math.prod(self.grid.shape)

    def _map(self, x: Array, transposed: bool) -> Array:
        shapes = self.grid.volume_shape, self.rays_shape
        source, target = shapes[::-1] if transposed else shapes
        x = as_array(x)
        if tuple(x.shape) not in (source, (math.prod(source),)):
            raise ValueError(f"the array has shape {tuple(x.shape)}, not {source}")
        matrix = self if transposed == self._transposed else self.T
        return matrix.matmul(x.reshape(-1)).reshape(target)

    def project(self, volume: Array) -> Array:
        """Sum a volume along each ray. For slowness that gives the travel times."""
        return self._map(volume, False)

    def backproject(self, values: Array) -> Array:
        """Spread a value for each ray over the cells that it crosses, and give that volume."""
        return self._map(values, True)

    def __matmul__(self, x: Any) -> Any:
        x = as_array(x)
        natural = self.rays_shape if self._transposed else self.grid.volume_shape
        if tuple(x.shape) == natural and x.shape[0] != self.shape[1]:
            return self._map(x, self._transposed)
        return self.matmul(x)

    def paths(self) -> list[NDArray]:
        """Give each bent ray as rows of `x y [z]`, from its start to its end."""
        with Call(context=self._context) as call:
            fields = call.results(self._geometry.paths())
        return np.split(to_host(fields["points"]), to_host(fields["offsets"])[1:])[:-1]

    def to_sparse(self) -> Sparse:
        """Give the weights as a stored matrix."""
        with Call(context=self._context) as call:
            matrix = from_handle(call.context, self._geometry.to_sparse())
        return matrix.T if self._transposed else matrix

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Geometry does not keep its rays; pickle those, or its to_sparse()")

    def __repr__(self) -> str:
        cells = " x ".join(map(str, self.grid.shape))
        return f"<Geometry of {self._shape[0]} rays through {cells} cells, on {self.device}>"


@dataclass(frozen=True, eq=False)
class Image:
    """The result of `reconstruct`. Its arrays are of the same kind as the times."""

    slowness: Array
    """A volume, [y][x] or [z][y][x]. It is NaN above the sensors of a surface."""
    grid: Grid
    coverage: Array
    """The length of ray in each cell."""
    residuals: Array
    """Each pick less its fitted time and delays, or NaN."""
    uses: Array
    """For each pick: 0 used, 1 masked, 2 missing, 3 outside the grid, 4 set aside as wrong."""
    shot_delays: Array
    receiver_delays: Array
    """These two are the parts of each pick that were put down to its ends."""
    lambda_: float
    rms: float
    """The misfit of the picks that were used."""
    chi_square: float
    """The mean square of the residuals over the errors, or 0 without errors."""
    iterations: int
    converged: bool
    model: str
    """That of the rays: "exact", "bresenham" or "bent"."""
    length_unit: str = ""
    velocity_unit: str = ""
    """These two are known only from a file that states them."""
    quantity: str = "slowness"
    """With "attenuation", `slowness` holds that, and has no velocity."""

    @property
    def velocity(self) -> Array:
        """1 / slowness."""
        if self.quantity == "attenuation":
            raise ValueError("an image of attenuation has no velocity; its cells are in slowness")
        return 1 / self.slowness

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        depth_down: bool = False,
        y: int | None = None,
        **style: Any,
    ) -> "Axes":
        """Draw the velocity or attenuation with Matplotlib, in grey where no ray reaches.

        Args:
            ax: Where to draw. The default is a new figure.
            depth_down: Let the last axis grow downwards.
            y: In three dimensions, the number of the x-z section. The default is the middle one.
            **style: For `imshow`, such as `cmap` or `vmin`.
        """
        import matplotlib.pyplot as plt

        name = "attenuation" if self.quantity == "attenuation" else "velocity"
        cells = to_host(self.velocity if name == "velocity" else self.slowness)
        shown = np.ma.masked_where(to_host(self.coverage) == 0, cells)
        if shown.ndim == 3:
            shown = shown[:, shown.shape[1] // 2 if y is None else y]
        ends = [(o, o + h * n) for o, h, n in zip(*self.grid, strict=True)]
        ax = ax or plt.subplots()[1]
        ax.set_facecolor("0.8")
        picture = ax.imshow(shown, origin="lower", extent=(*ends[0], *ends[-1]), **style)
        ax.set_ylim(ends[-1][::-1] if depth_down else ends[-1])
        ax.set_xlabel(_labelled("x", self.length_unit))
        ax.set_ylabel(_labelled("xyz"[len(ends) - 1], self.length_unit))
        ax.figure.colorbar(picture, ax=ax, label=_labelled(name, self.velocity_unit))
        return ax

    def __repr__(self) -> str:
        cells = " x ".join(map(str, self.grid.shape))
        return f"<Image of {cells} cells, rms misfit {self.rms:.3g}, lambda {self.lambda_:.3g}>"


def _labelled(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _reciprocal(velocity: float | None) -> float | None:
    if velocity is not None and not velocity > 0:
        raise ValueError(f"reference_velocity is {velocity}, but it must be positive")
    return velocity and 1 / velocity


def reconstruct(
    rays: Rays | Path,
    times: Array | None = None,
    *,
    errors: Array | None = None,
    mask: Array | None = None,
    grid: Grid | None = None,
    origin: float | Sequence[float] | None = None,
    spacing: float | Sequence[float] | None = None,
    shape: int | Sequence[int] | None = None,
    method: str = "lsqr",
    lambda_: float | None = None,
    variation: str = "isotropic",
    medium: str | None = None,
    lower: float | None = None,
    upper: float | None = None,
    reference_velocity: float | None = None,
    model: str = "auto",
    scale: float | None = None,
    vertical_weight: float | None = None,
    depth_down: bool = False,
    quantity: str = "slowness",
    tolerance: float | None = None,
    iterations: int | None = None,
    dtype: Any = None,
    progress: Progress = None,
) -> Image:
    """Fit an image of slowness to travel times, as `gpuspk reconstruct` does.

    Unless `lambda_` is given, it also merges repeated picks, sets wrong ones aside, and estimates
    the delays of shots and receivers. A time that is NaN, or a marker such as -1, is missing.

    Args:
        rays: As for a `Geometry`. Or the path of a file of picks, which holds the times too.
        times: One for each ray.
        errors: The picks' standard errors: one for each, or one for all.
        mask, grid, origin, spacing, shape, scale: As for a `Geometry`.
        model: As for a `Geometry`. "auto" bends the rays below a surface, and wherever else that
            changes the times by more than their errors. Beside `lambda_` it is "exact".
        vertical_weight: The weight of smoothing along the last axis, beside 1 for the others.
        depth_down: The last coordinate of sensors on a surface is depth, and not elevation.
        quantity: "attenuation" for plain line integrals, whose image is then in `slowness`.
        method: "lsqr" for a smooth image, or "tv" for sharp edges.
        lambda_: The weight of smoothness or variation. By default it is chosen from the picks.
        variation: "isotropic" or "anisotropic", for "tv".
        medium: "isotropic" or "anisotropic", where the picks cannot tell a shared delay from
            anisotropy.
        lower, upper: Bounds on the slowness, for "tv" or bent rays.
        reference_velocity: The times are differences from a uniform medium of this velocity.
        tolerance: That of the last solution, 1e-6 by default.
        iterations: Stop the last solution there. By default it must converge.
        dtype: float32 or float64. The default is float32 if the times are.
        progress: False for none, True for a bar, or a function of (done, total).

    Raises:
        ConvergenceError: The picks have no such image. The message says why.

    >>> depths = np.linspace(0, 10, 12)
    >>> rays = np.array([[0, a, 5, b] for a in depths for b in depths])
    >>> times = np.hypot(5, rays[:, 3] - rays[:, 1]) / 1500
    >>> round(float(gpuspk.reconstruct(rays, times).velocity.mean()))
    1500
    """
    from_file = is_path(rays)
    if from_file and (times is not None or mask is not None):
        raise TypeError("a file of picks brings its own times and mask")
    if not from_file and times is None:
        raise TypeError("reconstruct needs the times beside the rays")
    given = {"times": times, "errors": errors}
    arrays = {name: as_array(x) for name, x in given.items() if x is not None}
    arrays |= {} if from_file else _ray_arrays(rays, mask)
    refuse_gradients(*arrays.values())
    options = _grid_options(grid, _dimensions(arrays), origin=origin, spacing=spacing, shape=shape)
    options |= {
        "method": method,
        "lambda_": lambda_,
        "variation": variation,
        "medium": medium,
        "lower": lower,
        "upper": upper,
        "reference_slowness": _reciprocal(reference_velocity),
        "model": model,
        "scale": scale,
        "vertical_weight": vertical_weight,
        "depth_down": int(depth_down),
        "quantity": quantity,
        "tolerance": tolerance,
        "iterations": iterations,
        "dtype": real_code(dtype),
    }
    with Call(arrays.values()) as call:
        options |= {name: call.tensor(x) for name, x in arrays.items()}
        options["progress"] = call.listener(progress, "reconstructing")
        if is_path(rays):
            fields = _core.invert_file(call.core, options | {"path": encoded(rays)})
        else:
            fields = _core.invert(options["times"], options)
        known = {"grid": _grid_from(fields["grid"]), "quantity": quantity}
        image = Image(**call.results(fields) | known)
    if not image.converged and tolerance != 0:
        warn(f"the image has not met the tolerance in the {image.iterations} iterations given")
    return image
