"""The operators by which PyTorch's compiler and autograd know a network of one layer.

An operator takes only tensors and numbers, so it is given the number under which its network is
registered here.
"""

import itertools
import weakref
from typing import Any

import torch

from ._call import Call
from ._network import Network

_numbers = itertools.count()
_networks: "weakref.WeakValueDictionary[int, Network]" = weakref.WeakValueDictionary()

_library = torch.library.Library("gpuspk", "DEF")
_library.define("linear(Tensor x, int network, int outputs) -> Tensor")
_library.define("linear_backward(Tensor gradient, int network, int inputs) -> Tensor")
_library.define("weight(Tensor like, int network, int outputs, int inputs) -> Tensor")


def register(network: Network) -> int:
    number = next(_numbers)
    _networks[number] = network
    return number


def _registered(number: int) -> Network:
    network = _networks.get(number)
    if network is None:
        raise RuntimeError(
            "this graph was traced from a SparseLinear that has since been changed or deleted, or "
            "in another process; trace the model again"
        )
    return network


def unpacked(network: Network, dtype: torch.dtype) -> torch.Tensor:
    """Give the weights as a new tensor, outputs x inputs."""
    layer = network.layers()[0]
    weights = torch.empty(network.outputs, network.inputs, dtype=dtype, device=network.device)
    with Call([weights], network._context) as call:
        layer.weights._plain().to_dense(call.target(weights.T, "weights"))
    return weights


def _result_for(x: torch.Tensor, network: int, width: int) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], width))


def _linear(x: torch.Tensor, network: int, outputs: int) -> torch.Tensor:
    layer = _registered(network)
    y = _result_for(x, network, outputs)
    if x.device != torch.device(layer.device):
        raise ValueError(f"x is on {x.device}, but the layer is on {layer.device}")
    with Call([x], layer._context) as call:
        rows = call.tensor(x.reshape(-1, x.shape[-1]))
        layer._handle.forward(rows, call.tensor(y.view(-1, outputs)), False, None)
    return y


def _linear_backward(gradient: torch.Tensor, network: int, inputs: int) -> torch.Tensor:
    return gradient @ unpacked(_registered(network), gradient.dtype)


def _weight(like: torch.Tensor, network: int, outputs: int, inputs: int) -> torch.Tensor:
    return unpacked(_registered(network), like.dtype)


def _weight_for(like: torch.Tensor, network: int, outputs: int, inputs: int) -> torch.Tensor:
    return like.new_empty((outputs, inputs))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.network, ctx.inputs = inputs[1], inputs[0].shape[-1]


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
    return torch.ops.gpuspk.linear_backward(gradient, ctx.network, ctx.inputs), None, None


for _name, _run in ("linear", _linear), ("linear_backward", _linear_backward):
    _library.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gpuspk::{_name}", _result_for, lib=_library)
_library.impl("weight", _weight, "CompositeExplicitAutograd")
torch.library.register_fake("gpuspk::weight", _weight_for, lib=_library)
torch.library.register_autograd("gpuspk::linear", _backward, setup_context=_remember, lib=_library)
