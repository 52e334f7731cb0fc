"""Finding a sorter's units in a recording."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._call import Call, Path, encoded, is_path, refuse_gradients
from ._context import HOST, Context
from ._errors import warn
from ._libraries import (
    Array,
    NDArray,
    as_array,
    converted,
    is_supported,
    library_of,
    supported,
    to_host,
)
from ._progress import Progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Spikes:
    """The result of `match`. The first four arrays have an element for each spike, in the order of
    time, and are of the same kind as the recording."""

    times: Array
    """In samples, at the peak of the waveform."""
    units: Array
    """The template's number, or its cluster in a sorter's folder."""
    amplitudes: Array
    """In deviations of the noise."""
    template_indices: Array
    rate: float
    samples: int
    """The length of the recording."""
    time_offset: int
    """The sample of a template that a time refers to."""
    templates: NDArray
    """As they were searched with, [templates][samples][channels]."""
    template_units: NDArray
    artefacts: NDArray
    """The first sample of each artefact, and the one after its last."""
    bad_channels: tuple[int, ...]
    """Those that were left out, for a time or throughout."""
    faint_templates: NDArray
    """Those whose spikes are too small to be told from noise, so that they get few or none."""
    set_aside: int
    """Further spikes, which were outside their unit's amplitudes or made by an artefact."""
    drift: NDArray
    """The shift that was corrected in micrometres, [seconds][points]; one row if it is constant."""
    unit_ids: NDArray | None = None
    """The name of each unit, if the templates were SpikeInterface's."""

    def to_spikeinterface(self) -> Any:
        """Give a NumpySorting of one segment, which also has the units that never fired."""
        from spikeinterface.core import NumpySorting

        ids, labels = np.unique(self.template_units), to_host(self.units)
        if self.unit_ids is not None:
            ids, labels = self.unit_ids, self.unit_ids[labels]
        times = to_host(self.times)
        return NumpySorting.from_samples_and_labels([times], [labels], self.rate, unit_ids=ids)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw a raster with Matplotlib, on `ax` or in a new figure. `style` goes to `scatter`."""
        import matplotlib.pyplot as plt

        ax = ax or plt.subplots()[1]
        defaults: dict[str, Any] = {"marker": "|", "linewidths": 0.8}
        ax.scatter(to_host(self.times) / self.rate, to_host(self.units), **defaults | style)
        ax.set(xlabel="time (s)", ylabel="unit", xlim=(0, self.samples / self.rate))
        return ax

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        units = len(np.unique(self.template_units))
        return f"<Spikes: {len(self.times)} of {units} units in {self.samples / self.rate:.4g} s>"


def _is_from_spikeinterface(x: object, class_name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get("spikeinterface.core"), class_name, ()))


def _streamed(
    rows: Callable[[int, int], NDArray], shape: tuple[int, int], stored: object
) -> dict[str, Any]:
    dtype = supported(stored)
    return {
        "read": lambda first, count: converted(rows(first, first + count), dtype, True),
        "samples": shape[0],
        "channels": shape[1],
        "dtype": _core.DTYPE_CODES[dtype],
    }


def _positions(locations: Array) -> NDArray:
    return np.ascontiguousarray(np.asarray(locations)[:, :2], np.float64)


def _spikeinterface_recording(
    recording: Any, rate: float | None, segment: int | None
) -> dict[str, Any]:
    own_rate, segments = recording.get_sampling_frequency(), recording.get_num_segments()
    if rate is not None and abs(rate - own_rate) > 1e-3 * own_rate:
        raise ValueError(f"rate is {rate:g}, but the recording's own is {own_rate:g}")
    if segment not in range(segments) and (segment is not None or segments != 1):
        raise ValueError(f"the recording has {segments} segments; give one, as in segment=0")
    segment = segment or 0
    options = _streamed(
        lambda first, end: recording.get_traces(segment, first, end),
        (recording.get_num_samples(segment), recording.get_num_channels()),
        np.dtype(recording.get_dtype()),
    )
    if recording.has_channel_location():
        options["sites"] = _positions(recording.get_channel_locations())
    return options | {"rate": own_rate}


def _array_recording(call: Call, samples: Array) -> dict[str, Any]:
    """Hand samples over in place. If that would take a copy, they are streamed instead."""
    if samples.ndim != 2:
        raise ValueError(f"the recording has shape {tuple(samples.shape)}, not (samples, channels)")
    library = library_of(samples)
    if library.place_of(samples) == HOST:
        view = library.to_numpy(samples)
        is_usable = is_supported(view.dtype) and view.flags.aligned and view.dtype.isnative
        if call.context.place != HOST or not is_usable:
            return _streamed(lambda first, end: view[first:end], samples.shape, view.dtype)
    return {"tensor": call.tensor(samples)}


def _template_options(templates: Any) -> dict[str, Any]:
    if is_path(templates):
        return {"templates_path": encoded(templates)}
    options = {}
    if _is_from_spikeinterface(templates, "Templates"):
        options = {"templates_rate": templates.sampling_frequency, "time_offset": templates.nbefore}
        if templates.probe is not None:
            options["positions"] = _positions(templates.get_channel_locations())
        templates = templates.get_dense_templates()
    waveforms = to_host(templates)
    supported(waveforms.dtype)
    if waveforms.ndim != 3:
        raise ValueError(
            f"the templates have shape {waveforms.shape}, not (templates, samples, channels)"
        )
    return options | {"templates": converted(waveforms, np.dtype(np.float32), True)}


def _refuse_unless(suits: bool, what: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and not suits:
            raise ValueError(f"{name} is only for {what}")


def match(
    recording: Any,
    templates: Any,
    *,
    rate: float | None = None,
    threshold: float | None = None,
    preprocess: str = "standard",
    highpass: float | None = None,
    reference: str | None = None,
    whitening: Array | str | None = None,
    invert: bool = False,
    channel_map: Array | None = None,
    amplitudes: str = "own",
    polarity: str = "positive",
    lockout: str = "local",
    splits: str = "keep",
    drift: str = "auto",
    rank: int | None = None,
    passes: int | None = None,
    batch: int | None = None,
    refine: int = 0,
    time_offset: int | None = None,
    unchecked: bool = False,
    segment: int | None = None,
    channels: int | None = None,
    sample_type: str | None = None,
    stream: str | None = None,
    output: Path | None = None,
    force: bool = False,
    progress: Progress = None,
) -> Spikes:
    """Find the spikes of a sorter's templates in a recording, as `gpuspk match` does.

    It judges from the samples how to filter, reference and whiten them. The recording is streamed,
    so it may be larger than memory. Options that are not described here are the command's.

    Args:
        recording: An array [samples][channels], a SpikeInterface recording, or the path of an .npy
            file, a flat file, or a recording of SpikeGLX or Open Ephys.
        templates: An array [templates][samples][channels], SpikeInterface's Templates, or the path
            of an .npy file or of a Kilosort or Phy folder.
        rate: In Hz. It is needed unless the recording or the templates state it.
        threshold: The least score, in noise deviations: 8, or less for small units.
        preprocess: "none" for samples that are whitened already.
        whitening: "sorter", "estimate", or a matrix. The default is the sorter's where it suits.
        channel_map: The recording's channel for each of the templates'.
        polarity: "signed" accepts negative amplitudes too.
        segment: Which one of a SpikeInterface recording that has several.
        channels, sample_type, stream: The layout of a file that does not state it.
        output: A Phy folder to make. The recording and the templates must be paths.
        force: Replace earlier results in that folder.
        progress: False for none, True for a bar, or a function of (done, total).

    Raises:
        ConvergenceError: The templates do not fit the samples.

    >>> rng = np.random.default_rng(0)
    >>> templates = np.outer(-np.hanning(21), [1, 0.6, 0.3, 0])[None]
    >>> recording = rng.normal(size=(30000, 4))
    >>> recording[5000:5021] += 8 * templates[0]
    >>> gpuspk.match(recording, templates, rate=30000, preprocess="none").times
    array([5010])
    """
    chosen: dict[str, Any] = {
        "rate": rate,
        "threshold": threshold,
        "preprocess": preprocess,
        "highpass": highpass,
        "reference": reference,
        "whitening": whitening,
        "invert": invert,
        "amplitudes": amplitudes,
        "polarity": polarity,
        "lockout": lockout,
        "splits": splits,
        "drift": drift,
        "rank": rank,
        "passes": passes,
        "batch": batch,
        "refine": refine,
        "time_offset": time_offset,
        "unchecked": unchecked,
        "channels": channels,
        "sample_type": sample_type,
        "stream": stream,
        "output": output,
        "force": force,
    }
    return run_match(
        recording, templates, channel_map=channel_map, segment=segment, progress=progress, **chosen
    )[0]


def run_match(
    recording: Any,
    templates: Any,
    *,
    whitening: Array | str | None = None,
    channel_map: Array | None = None,
    segment: int | None = None,
    stream: str | None = None,
    output: Path | None = None,
    progress: Progress = None,
    **chosen: Any,
) -> tuple[Spikes, _core.Matches, Context]:
    """Do the work of `match`, and give the job's handle and its context too."""
    channels, sample_type, rate = (chosen.get(name) for name in ("channels", "sample_type", "rate"))
    is_file, all_files = is_path(recording), is_path(recording) and is_path(templates)
    is_spikeinterface = _is_from_spikeinterface(recording, "BaseRecording")
    _refuse_unless(is_file, "a file", channels=channels, sample_type=sample_type, stream=stream)
    _refuse_unless(is_spikeinterface, "a SpikeInterface recording", segment=segment)
    matrix = None if whitening is None or isinstance(whitening, str) else to_host(whitening)
    all_files = all_files and matrix is None
    _refuse_unless(all_files, "a recording, templates and whitening in files", output=output)
    samples = None if is_file or is_spikeinterface else as_array(recording)
    refuse_gradients(samples)
    chosen["whitening"] = whitening if matrix is None else "sorter"
    chosen |= {"stream": encoded(stream), "output": encoded(output)}
    options = _template_options(templates) | {k: v for k, v in chosen.items() if v is not None}
    if is_file:
        options["recording_path"] = encoded(recording)
    elif is_spikeinterface:
        options |= _spikeinterface_recording(recording, rate, segment)
    with Call([samples]) as call:
        options |= {} if samples is None else _array_recording(call, samples)
        options["whitening_matrix"] = call.optional(matrix)
        options["channel_map"] = None if channel_map is None else call.tensor(to_host(channel_map))
        options["progress"] = call.listener(progress, "matching")
        fields = (_core.match_files if all_files else _core.match)(call.core, options)
        for name in ("times", "units", "amplitudes", "template_indices"):
            fields[name] = call.result_from_numpy(fields[name])
    if batches := fields.pop("cut_short"):
        warn(f"passes={chosen.get('passes')} has left spikes unfound in {batches} batches")
    if _is_from_spikeinterface(templates, "Templates"):
        fields["unit_ids"] = np.asarray(templates.unit_ids)
    matches = fields.pop("matches")
    return Spikes(**fields), matches, call.context
