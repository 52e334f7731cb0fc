"""Finding the units in a recording."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._call import Call, Path, encoded, is_path, refuse_gradients
from ._errors import warn
from ._libraries import Array, NDArray, as_array, to_host
from ._progress import Progress
from ._spikes import (
    _array_recording,
    _is_from_spikeinterface,
    _refuse_unless,
    _spikeinterface_recording,
)


@dataclass(frozen=True, eq=False)
class Units:
    """The result of `sort`. The first four arrays have an element for each spike, in the order of
    time, and are of the same kind as the recording."""

    times: Array
    """In samples, at the peak of the waveform."""
    units: Array
    """From 0, in the order of the units' y."""
    amplitudes: Array
    """In deviations of the whitened noise."""
    template_indices: Array
    rate: float
    samples: int
    """The length of the recording."""
    good: NDArray
    """For each unit, whether it is a single neuron."""
    artefact: NDArray
    """For each unit, whether it comes from no neuron at all."""
    quality: dict[str, NDArray]
    """Each unit's snr, contamination, missed, presence, x and y."""
    templates: NDArray
    """Whitened, [templates][samples][channels], on the channels of `channel_map`."""
    template_units: NDArray
    channel_map: NDArray
    """The recording's channels without the bad ones."""
    drift: NDArray
    """The shift in micrometres, [seconds][points]. It is empty if there was none."""
    drift_heights: NDArray
    """The y of each of those points."""

    def to_spikeinterface(self) -> Any:
        """Give a NumpySorting of one segment, with the labels and the figures as properties."""
        from spikeinterface.core import NumpySorting

        times, labels, ids = to_host(self.times), to_host(self.units), np.arange(len(self))
        sorting = NumpySorting.from_samples_and_labels([times], [labels], self.rate, unit_ids=ids)
        groups = np.select([self.good, self.artefact], ["good", "noise"], "mua")
        for name, values in ({"quality": groups} | self.quality).items():
            sorting.set_property(name, values)
        return sorting

    def __len__(self) -> int:
        return len(self.good)

    def __repr__(self) -> str:
        spikes = f"{len(self.times)} spikes in {self.samples / self.rate:.4g} s"
        return f"<Units: {len(self)}, {self.good.sum()} of them good, with {spikes}>"


def _sites(probe: Any, channels: int) -> NDArray:
    sites = np.ascontiguousarray(to_host(probe), np.float64)
    if sites.shape != (channels, 2):
        raise ValueError(f"probe has shape {sites.shape}, not an x and a y for {channels} channels")
    return sites


def sort(
    recording: Any,
    *,
    probe: Array | Path | None = None,
    rate: float | None = None,
    drift: str = "auto",
    highpass: float | None = None,
    reference: str | None = None,
    unchecked: bool = False,
    segment: int | None = None,
    channels: int | None = None,
    sample_type: str | None = None,
    stream: str | None = None,
    output: Path | None = None,
    force: bool = False,
    progress: Progress = None,
) -> Units:
    """Find the units in a raw recording, as `gpuspk sort` does.

    The recording is streamed, so it may be larger than memory. One that is short, silent or all
    noise gives no units and a warning. Options that are not described here are the command's.

    Args:
        recording: An array [samples][channels], a SpikeInterface recording, or a path or a list of
            paths that are taken end to end.
        probe: For files, the path of a probe's file. Otherwise each channel's x and y in
            micrometres, by default a SpikeInterface recording's own.
        rate: In Hz. It is needed unless the recording states it.
        drift: "auto", "none", "rigid" or "nonrigid".
        segment: Which one of a SpikeInterface recording that has several.
        channels, sample_type, stream: The layout of a file that does not state it.
        output: A Phy folder to make. The recording must be in files.
        force: Replace earlier results in that folder.
        progress: False for none, True for a bar, or a function of (done, total) within each stage.

    >>> rng = np.random.default_rng(0)
    >>> recording = rng.normal(size=(30000, 4))
    >>> for start in range(500, 29500, 500):
    ...     recording[start : start + 11] -= 12 * np.outer(np.hanning(11), [1, 0.6, 0.3, 0])
    >>> gpuspk.sort(recording, rate=30000)
    <Units: 1, 1 of them good, with 58 spikes in 1 s>
    """
    paths = recording if isinstance(recording, list | tuple) else [recording]
    in_files = len(paths) > 0 and all(is_path(path) for path in paths)
    is_spikeinterface = _is_from_spikeinterface(recording, "BaseRecording")
    layout = {"channels": channels, "sample_type": sample_type, "stream": encoded(stream)}
    _refuse_unless(in_files, "a recording in files", output=output, **layout)
    _refuse_unless(is_spikeinterface, "a SpikeInterface recording", segment=segment)
    if probe is not None and is_path(probe) != in_files:
        raise ValueError("probe is a path for a recording in files, and otherwise an array")
    samples = None if in_files or is_spikeinterface else as_array(recording)
    refuse_gradients(samples)
    if samples is not None and rate is None:
        raise ValueError("the recording's sampling rate is not known; give it as in rate=30000")
    options: dict[str, Any] = layout | {"rate": rate, "drift": drift, "unchecked": unchecked}
    options |= {"highpass": highpass, "reference": reference}
    if in_files:
        options |= {"paths": [os.fsencode(path) for path in paths], "probe": encoded(probe)}
        options |= {"output": encoded(output), "force": force}
    elif is_spikeinterface:
        options |= _spikeinterface_recording(recording, rate, segment)
    with Call([samples]) as call:
        if samples is not None:
            options |= _array_recording(call, samples) | {"channels": samples.shape[1]}
        if probe is not None and not in_files:
            options["sites"] = _sites(probe, options["channels"])
        options["progress"] = call.listener(progress, "sorting")
        fields = _core.sort(call.core, options)
        for name in ("times", "units", "amplitudes", "template_indices"):
            fields[name] = call.result_from_numpy(fields[name])
    if reason := fields.pop("reason"):
        warn(f"there are no units, since {reason}")
    return Units(**fields | {name: fields[name] != 0 for name in ("good", "artefact")})
