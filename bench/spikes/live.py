#!/usr/bin/env python3
"""Scores live matching beside offline matching, on folders that sorting.py has made.

The templates are those that `gpuspk sort` found in the static recording. Its first seconds are the
baseline, and the rest is pushed in packets of 1 ms. A unit's accuracy is hits / (hits + misses +
false spikes) for its best cluster. It needs the Python package.
"""

import argparse
from pathlib import Path

import numpy as np
from sorting import RATE, Indices, agreements

import gpuspk

PACKET = 30


def summary(truth: Indices, times: Indices, units: Indices) -> str:
    best = agreements(truth, times, units).max(1)
    return f"mean accuracy {best.mean():.3f}, {(best >= 0.8).sum()} of {len(best)} units found"


def score(folder: Path, options: argparse.Namespace) -> None:
    channels, first = len(np.load(folder / "probe.npy")), round(options.baseline * RATE)
    samples = np.memmap(folder / "static.dat", "<i2", "r").reshape(-1, channels)
    truth, templates = np.load(folder / "truth.npy"), folder / "static_sorted"
    truth = truth[:, truth[0] >= first] - [[first], [0]]
    offline = gpuspk.match(samples[first:], templates, progress=False)
    print(folder.name, "offline:", summary(truth, offline.times, offline.units), flush=True)
    live = gpuspk.Live(samples[:first], templates, wait=options.wait, progress=False)
    found = [live.push(samples[at : at + PACKET]) for at in range(first, len(samples), PACKET)]
    spikes = np.concatenate([*found, live.flush()])
    print(folder.name, "live:   ", summary(truth, spikes["time"], spikes["unit"]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each has a static.dat")
    parser.add_argument("--baseline", type=float, default=10, help="in seconds")
    parser.add_argument("--wait", type=int, help="in samples after a peak")
    options = parser.parse_args()
    for folder in options.folders:
        score(folder, options)


if __name__ == "__main__":
    main()
