"""Times a pruned layer on the CPU, beside PyTorch's dense layer in each of its types.

Each side takes turns through enough copies of its weights to push them out of the cache.
OMP_NUM_THREADS sets the threads of both. docs/performance.md gives the method.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

import gpuspk.torch

Layer = Callable[[torch.Tensor], torch.Tensor]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"inputs": 4096, "outputs": 14336, "rows": 1, "megabytes": 400, "rounds": 9}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"(default: {default})")
    parser.add_argument("--sparsity", type=float, default=0.7)
    return parser.parse_args()


def seconds_per_call(layers: list[Layer], x: torch.Tensor) -> float:
    start = time.perf_counter()
    for layer in layers:
        layer(x)
    return (time.perf_counter() - start) / len(layers)


def main() -> None:
    options = parse()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    weight = torch.rand(options.outputs, options.inputs)
    weight = torch.where(weight < options.sparsity, 0, weight - (1 + options.sparsity) / 2)
    x = torch.randn(options.rows, options.inputs)

    sides: dict[str, tuple[list[Layer], torch.Tensor]] = {}
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        typed, name = weight.to(dtype), str(dtype).removeprefix("torch.")
        copies = options.megabytes * 1e6 / typed.nbytes
        linear = torch.nn.functional.linear
        layers: list[Layer] = [
            partial(linear, weight=typed.clone()) for _ in range(math.ceil(copies))
        ]
        sides[f"dense {name}"] = layers, x.to(dtype)
        if dtype != torch.float32:
            count = math.ceil(copies / (1 - options.sparsity + 1 / 16))
            layers = [gpuspk.torch.SparseLinear(typed) for _ in range(count)]
            sides[f"compressed {name}"] = layers, x.to(dtype)

    rounds = [[seconds_per_call(*side) for side in sides.values()] for _ in range(options.rounds)]
    medians = dict(zip(sides, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    fastest = min(seconds for name, seconds in medians.items() if name.startswith("dense"))
    for name, seconds in medians.items():
        print(f"{name}: {seconds * 1e3:.2f} ms, {fastest / seconds:.2f}x the fastest dense type")


if __name__ == "__main__":
    main()
