"""Inference with sparse and pruned networks."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _core
from ._call import Call, Path, encoded, refuse_gradients
from ._context import HOST, Context, context_on, name_of
from ._libraries import DTYPES, Array, DType, Shape, as_array, is_half, library_of, stored
from ._progress import Progress
from ._sparse import Sparse, as_sparse, entries_of, from_handle, is_sparse

# On a GPU, watching a call makes it wait for each batch. So one with fewer multiplications than
# this, which is over before anyone could press Ctrl-C, is only enqueued.
_WORTH_WATCHING = 1e11

_HALF_PRECISIONS = {"f16": "float16", "bf16": "bfloat16"}

_Options: TypeAlias = dict[str, str | None]


class Layer(NamedTuple):
    """activation(x @ weights + bias)."""

    weights: Any
    """Any dense or sparse matrix, inputs x outputs."""
    bias: Array | None = None
    """One number, or one for each output."""
    activation: str = "none"
    """One of none, relu, gelu, silu, tanh, sigmoid, and challenge for the Graph Challenge's."""
    cap: float = 32.0
    """The largest value of the Graph Challenge's activation."""


def _listed(names: str | Sequence[str] | None) -> bytes | None:
    return encoded(names if names is None or isinstance(names, str) else ",".join(names))


class Network:
    """A chain of sparse layers. Call it on its inputs.

    Weights of float16 or bfloat16 keep that type in memory, and sums are always in float32. The
    outputs have the inputs' type if that is the half type of the products, and are else float32.

    Args:
        layers: Each a `Layer`, or a tuple of its weights, bias and activation.
        device: Such as "cpu" or "cuda:1". The default is the GPU that the weights are on, if any.
        kernels: "fastest", "sparse" to keep no dense copies, or "fixed" for results that do not
            depend on the number of rows or threads.
        precision: "f32", "tf32", "f16" or "bf16", the type of the numbers that are multiplied. The
            default is the inputs' type if that is a half type, and otherwise "f32".

    >>> net = gpuspk.Network([(np.array([[1.0, -1], [0, 2]]), [0, -2], "relu")])
    >>> net(np.ones(2))
    array([1., 0.], dtype=float32)
    """

    # What becomes of an input with more than two axes: "flatten" joins all but the first, "rows"
    # takes the last for the inputs, and "matrix" refuses it.
    _axes = "rows"

    def __init__(
        self,
        layers: Iterable[Sequence[Any]],
        *,
        device: object = None,
        kernels: str = "fastest",
        precision: str | None = None,
    ) -> None:
        self._build(layers, device, {"kernels": kernels, "precision": precision}, ())

    def _build(
        self,
        layers: Iterable[Sequence[Any]],
        device: object,
        options: _Options,
        codes: Sequence[int],
    ) -> None:
        """Pack the layers. `codes` are the types in which any sparse weights were held before."""
        context = None if device is None else context_on(device)
        handle = None
        for number, layer in enumerate(layers):
            if not isinstance(layer, (tuple, list)):
                raise TypeError("each layer must be a tuple; for a PyTorch module use from_torch")
            weights, bias, activation, cap = Layer(*layer)
            dense = None if is_sparse(weights) else as_array(weights)
            if dense is None or not is_half(dense.dtype):
                dense, weights = None, as_sparse(weights, context)
                context = weights._context
            bias = None if bias is None else as_array(bias)
            with Call([dense, bias], context) as call:
                context = call.context
                handle = handle or _core.Network.create(call.core, options)
                held = weights._plain() if dense is None else call.tensor(dense)
                if codes and is_half(DTYPES[codes[number]]):
                    held = _core.Tensor.zeros(call.core, weights.shape, codes[number])
                    weights._plain().to_dense(held)
                handle.add_layer(
                    held, {"bias": call.optional(bias), "activation": activation, "cap": cap}
                )
        if not (context and handle):
            raise ValueError("a network needs at least one layer")
        self._adopt(context, handle, options)

    def _adopt(self, context: Context, handle: _core.Network, options: _Options) -> "Network":
        self._context, self._handle, self._options = context, handle, options
        self._about = handle.info()
        return self

    @classmethod
    def from_torch(
        cls,
        module: Any,
        *,
        device: object = None,
        kernels: str = "fastest",
        precision: str | None = None,
    ) -> "Network":
        """Make a network that computes what a PyTorch module does in evaluation mode.

        The order and the activations are read from the module's `forward`. It may use Linear,
        BatchNorm1d, ReLU, GELU, SiLU, Tanh, Sigmoid, Flatten, Dropout and Identity, as modules or
        as functions. Pruning masks are applied. The module is not changed, and not referred to.

        Raises:
            ValueError: The module has a step that a network cannot run. The message names it.

        >>> module = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.GELU())
        >>> gpuspk.Network.from_torch(module)(torch.ones(3, 4)).shape
        torch.Size([3, 8])
        """
        from ._from_torch import read_module

        options: _Options = {"kernels": kernels, "precision": precision}
        steps, axes = read_module(module)
        weights = (step.get("weight") for step in steps)
        context = Call(weights).context if device is None else context_on(device)
        steps = [_placed(step, context) for step in steps]
        arrays = [x for step in steps for x in step.values() if hasattr(x, "__dlpack__")]
        with Call(arrays, context) as call:
            modules = [{name: _handed(call, x) for name, x in step.items()} for step in steps]
            handle = _core.Network.from_modules(call.core, modules, options)
        network = object.__new__(cls)._adopt(context, handle, options)
        network._axes = axes
        return network

    @classmethod
    def load(
        cls,
        path: Path,
        *,
        activation: str | Sequence[str] | None = None,
        last_activation: str | None = None,
        layers: Sequence[str] | None = None,
        layout: str | None = None,
        batch_norm: str | Sequence[str] | None = None,
        batch_norm_eps: float | None = None,
        width: int | None = None,
        device: object = None,
        kernels: str = "fastest",
        precision: str | None = None,
        progress: Progress = None,
    ) -> "Network":
        """Read the weights of a model from a .safetensors file, an .npz file or a folder.

        The options say what such a file does not, as those of the command `gpuspk mlp` do. Nothing
        is guessed: a load that needs one of them raises ValueError, and names it.

        >>> np.savez(folder / "model.npz", **{"fc.weight": np.ones((2, 3)), "fc.bias": np.ones(2)})
        >>> gpuspk.Network.load(folder / "model.npz")(np.ones(3))
        array([4., 4.], dtype=float32)
        """
        running: _Options = {"kernels": kernels, "precision": precision}
        with Call(device=device) as call:
            options = {
                "path": encoded(path),
                "activation": _listed(activation),
                "last_activation": encoded(last_activation),
                "layers": _listed(layers),
                "layout": encoded(layout),
                "batch_norm": _listed(batch_norm),
                "batch_norm_eps": batch_norm_eps,
                "width": width,
                **running,
                "progress": call.listener(progress, "loading"),
            }
            handle = _core.Network.load(call.core, options)
        network = object.__new__(cls)._adopt(call.context, handle, running)
        network._axes = "flatten"
        return network

    @property
    def inputs(self) -> int:
        """The width of an input row."""
        return self._about["inputs"]

    @property
    def outputs(self) -> int:
        """The width of an output row."""
        return self._about["outputs"]

    @property
    def nnz(self) -> int:
        """The stored weights of all layers."""
        return self._about["weights"]

    @property
    def device(self) -> str:
        """Where it lies and computes, such as "cpu" or "cuda:0"."""
        return name_of(self._context.place)

    def layers(self) -> list[Layer]:
        """Give copies of the layers, with any batch norms folded into them."""
        copies = []
        with Call(context=self._context) as call:
            for number in range(self._about["layers"]):
                weights, bias, activation, cap = self._handle.read_layer(number)
                copies.append(
                    Layer(from_handle(call.context, weights), call.result(bias), activation, cap)
                )
        return copies

    def __call__(self, x: Any, *, progress: Progress = None) -> Array:
        """Run on one input, or on a row for each. A sparse x is never made dense."""
        if is_sparse(x):
            like = None if isinstance(x, Sparse) else entries_of(x).values
            matrix = as_sparse(x, self._context)
            with Call([like], self._context) as call:
                return self._run(
                    call, matrix._plain(), matrix.shape[:1], np.dtype(np.float32), progress
                )
        x = as_array(x)
        refuse_gradients(x)
        leading = self._leading_axes(tuple(x.shape))
        rows = x if x.ndim <= 2 else x.reshape((math.prod(leading), self.inputs))
        with Call([rows], self._context) as call:
            y = self._run(
                call, call.tensor(rows), tuple(rows.shape[:-1]), self._output_type(x), progress
            )
        return y if len(leading) <= 1 else y.reshape((*leading, self.outputs))

    def _leading_axes(self, shape: Shape) -> Shape:
        if len(shape) > 2 and self._axes == "flatten" and math.prod(shape[1:]) == self.inputs:
            return shape[:1]
        if shape[-1:] == (self.inputs,) and (len(shape) <= 2 or self._axes == "rows"):
            return shape[:-1]
        raise ValueError(f"x has shape {shape}, but the network takes rows of {self.inputs}")

    def _output_type(self, x: Array) -> DType:
        dtype, precision = stored(x.dtype), self._options["precision"] or "auto"
        if precision in _HALF_PRECISIONS:
            is_kept = dtype == stored(_HALF_PRECISIONS[precision])
        else:
            is_kept = precision == "auto" and is_half(dtype)
        return dtype if is_kept else np.dtype(np.float32)

    def _method(self, layer: int, dtype: object, rows: int) -> tuple[str, bool]:
        with Call(context=self._context):
            return self._handle.layer_method(layer, _core.DTYPE_CODES[stored(dtype)], rows)

    def _run(
        self,
        call: Call,
        x: _core.Tensor | _core.Sparse,
        leading: Shape,
        dtype: DType,
        progress: Progress,
    ) -> Array:
        y = call.empty((*leading, self.outputs), dtype)
        is_long = math.prod(leading) * self.nnz >= _WORTH_WATCHING
        watched = self._context.place == HOST or is_long or bool(progress)
        self._handle.forward(x, y, watched, call.listener(progress, "running") if watched else None)
        return call.result(y)

    def to(self, device: object) -> "Network":
        """Give the network on another device, or itself if it is there already."""
        if context_on(device).place == self._context.place:
            return self
        return _rebuilt(*self._parts(), device)

    def _parts(self) -> tuple[list[Layer], list[int], _Options, str]:
        codes = [self._handle.layer_dtype(number) for number in range(self._about["layers"])]
        return self.layers(), codes, self._options, self._axes

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, self._parts()

    def __repr__(self) -> str:
        return (
            f"<Network of {self._about['layers']} layers, {self.inputs} to {self.outputs}, "
            f"{self.nnz} weights, on {self.device}>"
        )


def _rebuilt(
    layers: list[Layer], codes: list[int], options: _Options, axes: str, device: object = None
) -> Network:
    network = object.__new__(Network)
    network._build(layers, device, options, codes)
    network._axes = axes
    return network


def _placed(step: dict[str, Any], context: Context) -> dict[str, Any]:
    """Bring a step's tensors within the reach of a context."""
    placed: dict[str, Any] = {}
    for name, x in step.items():
        is_far = library_of(x).place_of(x) not in (HOST, context.place)
        if is_sparse(x):
            placed["sparse_weight"] = as_sparse(x.cpu() if is_far else x, context)
        else:
            placed[name] = x.cpu() if is_far else x
    return placed


def _handed(call: Call, x: Any) -> object:
    if isinstance(x, Sparse):
        return x._handle
    return call.tensor(x) if hasattr(x, "__dlpack__") else x
