"""Decodes one sequence with a Llama-shaped model of random, pruned weights, beside the dense model.

On a GPU each model's step is replayed from a CUDA graph. The default size is that of Llama 2 with 7
billion weights, and needs 21 GB. docs/performance.md gives the method.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

import gpuspk
import gpuspk.torch


class Block(nn.Module):
    """Attention over a full cache, whose last place takes the new token, and a gated perceptron.

    As in servers, the projections that share an input are one layer.
    """

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        width, self.head = options.width, options.width // options.heads
        self.norms = nn.ModuleList([nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)])
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.gate_up = nn.Linear(width, 2 * options.hidden, bias=False)
        self.down = nn.Linear(options.hidden, width, bias=False)
        self.cache = nn.Buffer(torch.randn(2, 1, options.heads, options.context, self.head))
        # One position's rotary embedding, which turns pairs of coordinates.
        angles = options.context * 1e4 ** -torch.arange(0, 1, 2 / self.head, dtype=torch.float32)
        turns = torch.stack([angles.cos(), angles.sin(), -angles.sin(), angles.cos()], 1)
        self.rotation = nn.Buffer(torch.block_diag(*turns.view(-1, 2, 2)).to(self.cache))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(self.norms[0](x)).view(3, 1, -1, self.head)
        q, self.cache[0, :, :, -1] = qkv[:2] @ self.rotation
        self.cache[1, :, :, -1] = qkv[2]
        attended = functional.scaled_dot_product_attention(q[:, :, None], *self.cache)
        x = x + self.out(attended.reshape(1, -1))
        gate, up = self.gate_up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


def make_model(options: argparse.Namespace) -> nn.Module:
    """Prune the blocks at random. The embedding and the head stay dense, as they do in practice."""
    blocks = nn.Sequential(*(Block(options) for _ in range(options.layers)))
    for layer in blocks.modules():
        if isinstance(layer, nn.Linear):
            chances = torch.rand_like(layer.weight, dtype=torch.float32)
            layer.weight *= chances >= options.sparsity
    return nn.Sequential(
        nn.Embedding(options.vocabulary, options.width),
        blocks,
        nn.RMSNorm(options.width, 1e-5),
        nn.Linear(options.width, options.vocabulary, bias=False),
    )


def make_step(model: nn.Module, token: torch.Tensor) -> Callable[[], object]:
    """Give a call that replaces the token by the likeliest next one."""

    def step() -> None:
        token.copy_(model(token).argmax(1))

    step()
    if not token.is_cuda:
        return step
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def seconds_per_token(step: Callable[[], object], token: torch.Tensor, count: int) -> float:
    token.item()  # waits for the GPU
    start = time.perf_counter()
    for _ in range(count):
        step()
    token.item()
    return (time.perf_counter() - start) / count


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"layers": 32, "width": 4096, "hidden": 11008, "heads": 32, "vocabulary": 32000}
    for name, default in (sizes | {"context": 256, "tokens": 32, "rounds": 5}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"(default: {default})")
    parser.add_argument("--sparsity", type=float, default=0.7)
    parser.add_argument("--dtype", default="float16", choices=["float16", "bfloat16", "float32"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return parser.parse_args()


def main() -> None:
    options = parse()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_default_dtype(getattr(torch, options.dtype))
    with torch.device(options.device):
        dense, token = make_model(options), torch.zeros(1, dtype=torch.int64)
    start = time.perf_counter()
    sparse = gpuspk.torch.sparsify(copy.deepcopy(dense))
    replaced = sum(isinstance(each, gpuspk.torch.SparseLinear) for each in sparse.modules())
    print(
        f"{replaced} of {4 * options.layers} layers compressed in {time.perf_counter() - start:.1f} s"
    )

    sizes = [sum(each.nbytes for each in model.parameters()) for model in (dense, sparse)]
    sizes[1] += gpuspk.info(options.device).memory_in_use
    expected = dense(token).float()
    error = (sparse(token).float() - expected).norm() / expected.norm()
    print(f"the logits differ by {error:.1e}", flush=True)

    steps = [make_step(model, token) for model in (dense, sparse)]
    rounds = [
        [seconds_per_token(step, token, options.tokens) for step in steps]
        for _ in range(1 + options.rounds)
    ]
    medians = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    for name, size, seconds in zip(("dense", "compressed"), sizes, medians, strict=True):
        print(f"{name}: {size / 1e9:.3g} GB of weights, {seconds * 1e3:.3f} ms a token")
    print(f"ratio {medians[0] / medians[1]:.2f}")


if __name__ == "__main__":
    main()
