"""Finding a sorter's units in samples as they arrive."""

import inspect
from typing import Any

import numpy as np

from ._libraries import Array, NDArray, converted, supported, to_host
from ._spikes import Spikes, match, run_match

_SPIKE = np.dtype([("time", "i8"), ("unit", "i4"), ("template_index", "i4"), ("amplitude", "f8")])


class Live:
    """Finds the spikes of a sorter's units in a stream, within 3.5 ms of each one's peak.

    It first runs `match` on a baseline recording, which chooses the channels, the filter, the
    whitening and each unit's amplitudes and shapes. The stream must have the baseline's channels,
    rate and scale, with the probe where it was at the baseline's end.

    Args:
        baseline: Best a minute or more, in any form that `match` takes.
        templates: As for `match`.
        batch: The samples that are searched at a time; by default those of 1 ms.
        wait: The samples after a spike's peak that are waited for; by default those of 2.5 ms, or
            the rest of a template if that is longer.
        threads: For a push on the CPU. One gives the steadiest latency, if it keeps up.
        options: Those of `match`.

    >>> rng = np.random.default_rng(0)
    >>> templates = 12 * np.outer(-np.hanning(21), [1, 0.6, 0.3, 0])[None]
    >>> samples = rng.normal(size=(30000, 4))
    >>> samples[5000:5021] += templates[0]
    >>> live = gpuspk.Live(samples, templates, rate=30000, preprocess="none")
    >>> for packet in samples.reshape(-1, 30, 4):
    ...     for spike in live.push(packet):
    ...         print(spike["unit"], spike["time"], live.samples)
    0 5010 5100
    """

    baseline: Spikes
    """What `match` found in the baseline."""
    latency: int
    """A spike is reported once at most this many samples from its peak on are pushed."""

    def __init__(
        self,
        baseline: Any,
        templates: Any,
        *,
        batch: int | None = None,
        wait: int | None = None,
        threads: int = 1,
        **options: Any,
    ) -> None:
        inspect.signature(match).bind(baseline, templates, **options)
        self.baseline, matches, self._context = run_match(baseline, templates, **options)
        with self._context.lock:
            self._live = matches.live({"batch": batch, "wait": wait, "threads": threads})
        self._channels, self.latency = self._info("channels"), self._info("latency")

    def _info(self, name: str) -> int:
        with self._context.lock:
            return self._live.info()[name]

    def push(self, packet: Array) -> NDArray:
        """Take the next samples, [samples][channels], and give the spikes that have become final.

        They are a structured array in the order of time, with the fields "time", "unit",
        "template_index" and "amplitude". Times count from the stream's first sample. How a stream
        is cut into packets changes nothing.
        """
        samples = to_host(packet)
        if samples.shape[1:] != (self._channels,):
            raise ValueError(
                f"the packet has shape {samples.shape}, not (samples, {self._channels})"
            )
        samples = converted(samples, supported(samples.dtype), True)
        with self._context.lock:
            return self._live.push(samples).view(_SPIKE)

    def flush(self) -> NDArray:
        """End the stream, and give the rest of its spikes. The next push starts at sample 0."""
        with self._context.lock:
            return self._live.flush().view(_SPIKE)

    @property
    def samples(self) -> int:
        """The number that have been pushed in all."""
        return self._info("samples")

    @property
    def set_aside(self) -> int:
        """The spikes that lacked their unit's amplitudes or shape, and were not reported."""
        return self._info("set_aside")

    @property
    def cut_short(self) -> int:
        """The batches that held too many spikes for all to be found."""
        return self._info("cut_short")

    @property
    def blanked(self) -> int:
        """The samples that counted as artefacts, in which no spike is found."""
        return self._info("blanked")

    def __repr__(self) -> str:
        units = len(np.unique(self.baseline.template_units))
        return f"<Live: {units} units on {self._channels} channels, after {self.samples} samples>"
