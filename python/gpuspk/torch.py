"""Pruned linear layers inside any PyTorch model. This module needs PyTorch 2.4 or later."""

import collections
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from ._torch_linear import DTYPES, SparseLinear

__all__ = ["SparseLinear", "sparsify"]


def _is_from_transformers(module: nn.Module, name: str) -> bool:
    """Tell a class of the package transformers, without importing that."""
    kind = parametrize.type_before_parametrizations(module)
    return kind.__name__ == name and kind.__module__.startswith("transformers.")


def _is_conv1d(module: nn.Module) -> bool:
    """Tell the linear layer of GPT-2."""
    return _is_from_transformers(module, "Conv1D")


def _own_tensors(module: nn.Module) -> Iterator[torch.Tensor]:
    for tensor in (*module._parameters.values(), *module._buffers.values()):
        if type(tensor) in (torch.Tensor, nn.Parameter) and tensor.layout == torch.strided:
            yield tensor


def _tied_modules(model: nn.Module) -> set[nn.Module]:
    """Find the modules that share a matrix with another."""
    owners = collections.defaultdict(set)
    for module in model.modules():
        for tensor in _own_tensors(module):
            if tensor.ndim > 1 and tensor.data_ptr():
                owners[tensor.device, tensor.data_ptr()].add(module)
    return {module for sharing in owners.values() if len(sharing) > 1 for module in sharing}


def _effective(module: nn.Module, name: str) -> Any:
    """Give a tensor as the next forward would use it. Pruning renews its own copy only then."""
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, prune.BasePruningMethod) and hook._tensor_name == name:
            return hook.apply_mask(module)
    return getattr(module, name)


def _does_more(module: nn.Module) -> bool:
    """Tell a layer whose call is more than its product and its pruning."""
    is_plain = (
        type(module).forward is nn.Linear.forward
        or _is_conv1d(module)
        or _is_from_transformers(module, "FalconLinear")
    )
    return (
        "forward" in vars(module)
        or not is_plain
        or any(
            not isinstance(h, prune.BasePruningMethod) for h in module._forward_pre_hooks.values()
        )
        or bool(module._forward_hooks or module._backward_hooks or module._backward_pre_hooks)
    )


def _replacement(module: nn.Module, rows: int, force: bool) -> tuple[SparseLinear | None, str]:
    """Give the layer that should replace a linear one, if any, and what became of it in words."""
    if isinstance(module, SparseLinear):
        return None, "kept, as it is compressed already"
    if isinstance(module, nn.modules.linear.NonDynamicallyQuantizableLinear):
        return None, "kept, as its attention module reads the weights and never calls it"
    if _does_more(module):
        return None, "kept, as it has hooks or a forward of its own"
    weight = _effective(module, "weight")
    if (
        type(weight) not in (torch.Tensor, nn.Parameter)
        or weight.layout != torch.strided
        or weight.dtype not in DTYPES
        or weight.device.type not in ("cpu", "cuda")
        or weight.numel() == 0
    ):
        return None, "kept, as its weights are no plain float32, float16 or bfloat16 in memory"
    try:
        layer = SparseLinear(weight, _effective(module, "bias"), in_out=_is_conv1d(module))
    except ValueError as error:
        return None, f"kept, as {error}"
    kernel, is_faster = layer.method(rows)
    if not (is_faster or force):
        return None, f"kept, as {layer.extra_repr()} would not be faster"
    for name, value in vars(module).items():  # such as the marks that Transformers leaves
        if isinstance(value, (int, float, str)) and not hasattr(layer, name):
            setattr(layer, name, value)
    return layer.train(module.training), f"{layer.extra_repr()}, {kernel}"


def sparsify(
    model: nn.Module,
    *,
    rows: int = 1,
    force: bool = False,
    log: Callable[[str], object] | None = None,
) -> nn.Module:
    """Replace the pruned linear layers of a model by compressed ones, for inference.

    Each nn.Linear, and each Conv1D of GPT-2, becomes a `SparseLinear` on the same device and in the
    same type, and its dense weights are freed. Pruning masks and parametrisations are applied. A
    layer stays as it is if it would be slower, which a fixed rule tells without any timing, or if
    its weights are tied to another module's. The result works under torch.compile and in CUDA
    graphs.

    Args:
        model: It is changed in place, so bring it to its device and type first.
        rows: The rows that a layer usually gets at once, which is the batch times the tokens. The
            default suits the decoding of one sequence.
        force: Also replace the layers that would be slower, as when memory matters more.
        log: Such as `print`. It is called with a line on what became of each linear layer.

    Returns:
        The model, or its replacement if it is itself a linear layer.

    >>> from gpuspk.torch import sparsify
    >>> model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU())
    >>> _ = torch.nn.utils.prune.l1_unstructured(model[0], "weight", 0.95)
    >>> sparsify(model)[0]
    SparseLinear(512 to 512, 95.0% pruned, torch.float32)
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"sparsify takes a torch.nn.Module, not {type(model).__name__}")
    if rows < 1:
        raise ValueError(f"rows is {rows}, not a number from 1 up")
    # Only names are remembered, so that each layer's weights are freed before the next is packed.
    tied = _tied_modules(model)
    places = collections.defaultdict(list)
    inside = None
    for name, module in model.named_modules(remove_duplicate=False):
        is_linear = isinstance(module, (nn.Linear, SparseLinear)) or _is_conv1d(module)
        if is_linear and (inside is None or not name.startswith(inside)):
            places[id(module)].append(name)
            inside = (
                name and f"{name}."
            )  # what a layer holds, such as a parametrisation, is its own
    for names in places.values():
        module = model.get_submodule(names[0])
        layer, outcome = None, "kept, as its weights are tied to another module's"
        if tied.isdisjoint(module.modules()):
            with torch.no_grad():
                layer, outcome = _replacement(module, rows, force)
        if log:
            log(f"{names[0] or 'the model'}: {outcome}")
        if layer is not None and module is model:
            return layer
        for name in names if layer is not None else ():
            parent, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(parent), attribute, layer)
    return model
