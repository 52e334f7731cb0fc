"""Prints NumExpr's median seconds for A += 2*exp(-B'*B')*C in f32. Arguments: size, threads."""

import statistics
import sys
import timeit

import numexpr
import numpy


def main(size: int, threads: int) -> None:
    numexpr.set_num_threads(threads)
    random = numpy.random.default_rng(1)
    a, b, c = (random.random((size, size), dtype=numpy.float32) for _ in range(3))
    names = {"a": a, "bt": b.T, "c": c, "two": numpy.float32(2)}

    def run() -> None:
        numexpr.evaluate("a + two*exp(-bt*bt)*c", local_dict=names, out=a)

    print(statistics.median(timeit.repeat(run, number=1, repeat=4)[1:]))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
