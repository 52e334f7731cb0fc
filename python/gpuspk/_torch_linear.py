"""The module that stands in for a pruned linear layer of PyTorch's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from ._network import Network
from ._torch_op import register, unpacked

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_UNCHANGEABLE = "a SparseLinear cannot be changed in place; use load_state_dict()"


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    if hasattr(matmul, "fp32_precision"):  # from PyTorch 2.9 on
        return matmul.fp32_precision == "tf32"
    return matmul.allow_tf32


class _Packed(torch.Tensor):
    """A layer's weight or bias, which is unpacked only if something reads its elements.

    Many models ask their layers' weights for no more than a type or a shape. Its views are of this
    class too, because a change to one of them would not reach the layer either.
    """

    _unpack: Callable[[], torch.Tensor]

    @classmethod
    def like(
        cls, shape: Any, dtype: Any, device: Any, unpack: Callable[[], torch.Tensor], **layout: Any
    ) -> "_Packed":
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, shape, dtype=dtype, device=device, **layout
        )
        tensor._unpack = unpack
        return tensor

    @classmethod
    def guarding(cls, view: torch.Tensor) -> "_Packed":
        return cls.like(view.shape, view.dtype, view.device, lambda: view, strides=view.stride())

    # Having this method also turns nn.TransformerEncoderLayer away from its fused dense kernel.
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.Tensor.__setitem__, torch.Tensor.data.__set__):
            _refuse_change(args[0])
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.detach.default:
            x = args[0]
            return cls.like(x.shape, x.dtype, x.device, x._unpack, strides=x.stride())
        if func._schema.is_mutable:
            _refuse_change((kwargs or {}).get("out", args[0]))
        args, kwargs = tree_map_only(cls, lambda x: x._unpack(), (args, kwargs or {}))
        result = func(*args, **kwargs)
        return tree_map_only(torch.Tensor, cls.guarding, result) if func.is_view else result

    def __repr__(self) -> str:
        return repr(self._unpack())

    def numpy(self, *, force: bool = False) -> Any:
        array = self._unpack().numpy(force=force)
        array.flags.writeable = False
        return array

    def tolist(self) -> Any:
        return self._unpack().tolist()

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self._unpack().clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._unpack().__reduce_ex__(protocol)


def _refuse_change(target: object) -> None:
    if isinstance(target, _Packed):
        raise RuntimeError(_UNCHANGEABLE)


class SparseLinear(nn.Module):
    """x @ weight.T + bias, from a compressed copy of a pruned weight. `sparsify` makes these.

    The weight and the bias are constants, and no parameters. Reading them, or the state dict,
    unpacks a dense copy. The gradient with respect to x is carried, and unpacks one too. Unless
    `in_out` is set, the layer is also an instance of nn.Linear.

    Args:
        weight: outputs x inputs, in float32, float16 or bfloat16. The layer runs on its device.
        bias: One number for each output, or None.
        in_out: The weight is inputs x outputs instead, as that of GPT-2's Conv1D is.

    >>> from gpuspk.torch import SparseLinear
    >>> SparseLinear(torch.tensor([[0.0, 2], [1, 0]]))(torch.ones(2))
    tensor([2., 1.])
    """

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor | None = None, *, in_out: bool = False
    ) -> None:
        nn.Module.__init__(self)
        if type(self) is SparseLinear and not in_out:
            self.__class__ = _OutputsByInputs
        self._in_out = in_out
        self._pack(weight, bias)

    def _pack(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        if weight.dtype not in DTYPES:
            raise TypeError(
                f"a SparseLinear is of float32, float16 or bfloat16, not {weight.dtype}"
            )
        if weight.ndim != 2:
            raise ValueError(f"the weight has shape {tuple(weight.shape)}, and is no matrix")
        by_input = weight.detach() if self._in_out else weight.detach().T
        tf32 = weight.is_cuda and weight.dtype == torch.float32 and _allows_tf32()
        bias = None if bias is None else bias.detach().clone()
        self._network = Network(
            [(by_input, bias)],
            device=weight.device,
            precision="tf32" if tf32 else None,
        )
        self._number = register(self._network)
        self._dtype, self._device, self._bias = weight.dtype, weight.device, bias
        self.in_features, self.out_features = by_input.shape

    def _dense_weight(self) -> torch.Tensor:
        weight = unpacked(self._network, self._dtype)
        return weight.T.contiguous() if self._in_out else weight

    def _unpacked(self) -> dict[str, torch.Tensor]:
        tensors = {"weight": self._dense_weight()}
        return tensors if self._bias is None else tensors | {"bias": self._bias.clone()}

    @property
    def weight(self) -> torch.Tensor:
        """The weight, which cannot be changed."""
        if torch.compiler.is_compiling():  # the compiler drops this unless the elements are used
            like = torch.empty(0, dtype=self._dtype, device=self._device)
            weight = torch.ops.gpuspk.weight(
                like, self._number, self.out_features, self.in_features
            )
            return weight.T if self._in_out else weight
        shape = (self.in_features, self.out_features)[:: 1 if self._in_out else -1]
        return _Packed.like(shape, self._dtype, self._device, self._dense_weight)

    @property
    def bias(self) -> torch.Tensor | None:
        """The bias, which cannot be changed."""
        bias = self._bias
        if bias is None:
            return None
        if torch.compiler.is_compiling():
            return bias.clone()
        return _Packed.like(bias.shape, bias.dtype, bias.device, bias.clone)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("weight", "bias"):
            raise RuntimeError(_UNCHANGEABLE)
        super().__setattr__(name, value)

    def method(self, rows: int = 1) -> tuple[str, bool]:
        """Name the kernel for that many rows, and say whether it should beat the dense layer."""
        return self._network._method(0, self._dtype, rows)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Multiply the last axis. The argument has the name that nn.Linear gives it."""
        if not input.is_nested:
            return self._multiply(input)
        if input.layout == torch.jagged and input.is_contiguous():
            nested: Any = input
            return torch.nested.nested_tensor_from_jagged(
                self._multiply(nested.values()), nested.offsets()
            )
        parts = [self._multiply(part) for part in input.unbind()]
        return torch.nested.as_nested_tensor(parts, layout=input.layout)

    def _multiply(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype not in DTYPES:
            raise TypeError(f"x is of {x.dtype}, not float32, float16 or bfloat16")
        if x.shape[-1:] != (self.in_features,):
            raise ValueError(
                f"x has shape {tuple(x.shape)}, but the layer takes rows of {self.in_features}"
            )
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        return torch.ops.gpuspk.linear(x, self._number, self.out_features)

    def extra_repr(self) -> str:
        pruned = 1 - self._network.nnz / max(self.in_features * self.out_features, 1)
        return f"{self.in_features} to {self.out_features}, {pruned:.1%} pruned, {self._dtype}"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        """Follow to(), half() and the like, by packing the layer anew."""
        trial = fn(torch.empty(0, dtype=self._dtype, device=self._device))
        if (trial.dtype, trial.device) != (self._dtype, self._device):
            tensors = {name: fn(x) for name, x in self._unpacked().items()}
            self._pack(tensors["weight"], tensors.get("bias"))
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: x for name, x in self._unpacked().items()})

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        tensors = self._unpacked()
        given = {k.removeprefix(prefix): x for k, x in state_dict.items() if k.startswith(prefix)}
        missing_keys += [prefix + name for name in tensors if name not in given]
        unexpected_keys += [prefix + name for name in given if name not in tensors]
        for name in tensors.keys() & given.keys():
            if given[name].shape == tensors[name].shape:
                tensors[name] = given[name].to(tensors[name])
            else:
                shapes = tuple(given[name].shape), tuple(tensors[name].shape)
                error_msgs.append(f"{prefix}{name} has shape {shapes[0]}, not {shapes[1]}")
        if given:
            self._pack(tensors["weight"], tensors.get("bias"))

    def __getstate__(self) -> dict[str, Any]:
        """Hold dense tensors, so that torch.load() chooses their device as it does for others."""
        return super().__getstate__() | {"_network": self._dense_weight()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._pack(state["_network"], self._bias)


class _OutputsByInputs(SparseLinear, nn.Linear):
    """Other packages check for nn.Linear, and then take the weight to be outputs x inputs."""

    def _get_name(self) -> str:
        return SparseLinear.__name__
