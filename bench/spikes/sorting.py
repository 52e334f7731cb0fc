#!/usr/bin/env python3
"""Scores `gpuspk sort`, and the peers that are named, on known spikes.

SpikeInterface generates each recording twice: static, and with a zigzag of 40 micrometres. A unit
is found if its best cluster has hits / (hits + misses + false spikes) of at least 0.8. A cluster
is false or a duplicate if it is no unit's best, or agrees with none to 0.5.

Recordings and the peers' figures stay in the folder, so a second run repeats only gpuspk. It needs
`pip install spikeinterface`, and for the peers also numba, pandas, scikit-learn, hdbscan and torch,
or kilosort.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

RATE = 30000.0
REACH = 12  # samples between a true spike and one that counts as a hit
COUNTS_PER_MICROVOLT = 4
LAYOUTS: dict[str, dict[str, Any]] = {
    "staggered": {"num_columns": 4, "xpitch": 16, "ypitch": 40, "y_shift_per_column": [20, 0] * 2},
    "columns": {"num_columns": 2, "xpitch": 32, "ypitch": 15},
    "tetrode": {"num_columns": 2, "xpitch": 20, "ypitch": 20},
}

Indices = NDArray[np.int64]


def render(recording: Any, path: Path, jobs: int) -> None:
    """Each process writes every jobs-th second. They are forked, to share the large templates."""
    from threadpoolctl import threadpool_limits  # noqa: PLC0415

    samples, second = recording.get_num_samples(), int(RATE)
    unfinished = path.with_suffix(".part")
    counts = np.memmap(unfinished, "<i2", "w+", shape=(samples, recording.get_num_channels()))

    def write(job: int) -> None:
        threadpool_limits(1)
        for first in range(job * second, samples, jobs * second):
            traces = recording.get_traces(start_frame=first, end_frame=min(first + second, samples))
            counts[first : first + second] = np.round(COUNTS_PER_MICROVOLT * traces)

    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=write, args=(job,)) for job in range(jobs)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            raise RuntimeError(f"{path} was not written")
    unfinished.rename(path)


def generate(folder: Path, options: argparse.Namespace, seed: int) -> None:
    from spikeinterface.generation import generate_drifting_recording  # noqa: PLC0415

    probe = dict(LAYOUTS[options.layout], contact_shapes="square")
    probe["contact_shape_params"] = {"width": 12}
    probe["num_contact_per_column"] = options.channels // probe["num_columns"]
    motion = {"drift_mode": "zigzag", "non_rigid_gradient": options.gradient, "t_end_drift": None}
    motion |= {"t_start_drift": options.seconds / 10, "period_s": 0.9 * options.seconds}
    drift = {"displacement_sampling_frequency": 5.0, "drift_step_um": 1, "motion_list": [motion]}
    drift |= {"drift_start_um": [0, 20], "drift_stop_um": [0, -20]}
    static, drifting, truth = generate_drifting_recording(
        options.units,
        options.seconds,
        RATE,
        generate_probe_kwargs=probe,
        generate_displacement_vector_kwargs=drift,
        amplitude_std=options.variation or None,
        seed=seed,
    )
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "probe.npy", static.get_channel_locations())
    spikes = truth.to_spike_vector()
    np.save(folder / "truth.npy", [spikes["sample_index"], spikes["unit_index"]])
    for kind in options.kinds:
        render({"static": static, "drifting": drifting}[kind], folder / f"{kind}.dat", options.jobs)


def agreements(truth: Indices, times: Indices, clusters: Indices) -> NDArray[np.float64]:
    """The accuracy of each cluster for each true unit, as [units][clusters]."""
    sizes = np.bincount(clusters, minlength=1)
    table = np.zeros((truth[1].max() + 1, len(sizes)))
    for unit in range(len(table)):
        own = truth[0][truth[1] == unit]
        lows = np.searchsorted(times, own - REACH)
        highs = np.searchsorted(times, own + REACH, "right")
        near = [np.unique(clusters[low:high]) for low, high in zip(lows, highs, strict=True)]
        hits = np.bincount(np.concatenate(near), minlength=len(sizes))
        table[unit] = hits / (len(own) + sizes - hits)
    return table


def score(folder: Path, times: Indices, clusters: Indices, good: Indices) -> dict[str, float]:
    table = agreements(np.load(folder / "truth.npy"), times, clusters)
    true = table.argmax(1)[table.max(1) >= 0.5]
    return {
        "found": int((table.max(1) >= 0.8).sum()),
        "clusters": len(np.unique(clusters)),
        "good": len(good),
        "false_good": len(np.setdiff1d(good, true)),
    }


def clocks() -> tuple[float, float]:
    now = os.times()
    return now.elapsed, now.user + now.system + now.children_user + now.children_system


def seconds_since(start: tuple[float, float]) -> dict[str, float]:
    wall, processor = np.round(np.subtract(clocks(), start), 1).tolist()
    return {"seconds": wall, "cpu_seconds": processor}


def score_phy(folder: Path, out: Path) -> dict[str, float]:
    labels = [line.split() for line in (out / "cluster_group.tsv").read_text().splitlines()[1:]]
    good = np.array([int(unit) for unit, label in labels if label == "good"], np.int64)
    times, clusters = np.load(out / "spike_times.npy"), np.load(out / "spike_clusters.npy")
    order = np.argsort(times, kind="stable")
    return score(folder, times[order], clusters[order], good)


def run_ours(folder: Path, kind: str, options: argparse.Namespace) -> dict[str, float]:
    out = folder / f"{kind}_sorted"
    command = [options.program, "sort", folder / f"{kind}.dat", "--probe", folder / "probe.npy"]
    command += ["--channels", options.channels, "--rate", RATE, "--force", "--quiet", "-o", out]
    start = clocks()
    subprocess.run([str(word) for word in command], check=True)
    seconds = seconds_since(start)
    return score_phy(folder, out) | seconds


def run_kilosort(folder: Path, kind: str) -> dict[str, float]:
    """With its defaults. The time leaves out starting Python and importing PyTorch."""
    import kilosort  # noqa: PLC0415

    x, y = np.load(folder / "probe.npy").astype(np.float32).T
    probe = {"chanMap": np.arange(len(x)), "xc": x, "yc": y, "kcoords": 0 * x, "n_chan": len(x)}
    out = folder / f"{kind}_kilosort4"
    start = clocks()
    kilosort.run_kilosort(
        {"n_chan_bin": len(x), "fs": RATE}, probe, filename=folder / f"{kind}.dat", results_dir=out
    )
    seconds = seconds_since(start)
    return score_phy(folder, out) | seconds


def run_peer(folder: Path, kind: str, name: str, jobs: int) -> dict[str, float]:
    """SpikeInterface's sorters label nothing, so all their clusters count as good."""
    if name == "kilosort4":
        return run_kilosort(folder, kind)
    import spikeinterface.full as si  # noqa: PLC0415

    positions = np.load(folder / "probe.npy")
    recording = si.read_binary(folder / f"{kind}.dat", RATE, "int16", len(positions))
    recording.set_dummy_probe_from_locations(positions)
    recording.set_channel_gains(1 / COUNTS_PER_MICROVOLT)
    recording.set_channel_offsets(0)
    si.set_global_job_kwargs(n_jobs=jobs, progress_bar=False)
    start = clocks()
    sorting = si.run_sorter(
        name,
        recording,
        folder / f"{kind}_{name}",
        remove_existing_folder=True,
        apply_motion_correction=kind == "drifting",
    )
    seconds = seconds_since(start)
    spikes = sorting.to_spike_vector()
    times, clusters = spikes["sample_index"], spikes["unit_index"]
    return score(folder, times, clusters, np.unique(clusters)) | seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the recordings and the results")
    parser.add_argument("--program", default="build/gpuspk")
    parser.add_argument("--layout", choices=LAYOUTS, default="staggered")
    parser.add_argument("--channels", type=int, default=64)
    parser.add_argument("--units", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--variation", type=float, default=0, help="of a unit's amplitudes")
    parser.add_argument("--gradient", type=float, help="the drift at one end over the other's")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101])
    parser.add_argument("--kinds", nargs="+", default=["static", "drifting"])
    parser.add_argument("--peers", nargs="*", default=[], help="kilosort4, or SpikeInterface's")
    parser.add_argument("--jobs", type=int, default=2, help="processes that generate, and peers'")
    o = parser.parse_args()
    for seed in o.seeds:
        parts = o.layout, o.channels, o.units, o.seconds, o.variation, o.gradient, seed
        folder = o.folder / "_".join(str(part) for part in parts)
        if not all((folder / f"{kind}.dat").exists() for kind in o.kinds):
            generate(folder, o, seed)
        for kind in o.kinds:
            print(folder.name, kind, "gpuspk", run_ours(folder, kind, o), flush=True)
            for name in o.peers:
                kept = folder / f"{kind}_{name}.json"
                if not kept.exists():
                    kept.write_text(json.dumps(run_peer(folder, kind, name, o.jobs)))
                print(folder.name, kind, name, kept.read_text(), flush=True)


if __name__ == "__main__":
    main()
