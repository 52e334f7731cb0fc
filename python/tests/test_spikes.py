import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuspk

RATE, PEAK = 30000, 20
TIMES = np.arange(500, 59000, 400)
UNITS = np.arange(len(TIMES)) % 3


@pytest.fixture(scope="module")
def templates():
    """Three units that fire, and one that does not."""
    t = (np.arange(61) - PEAK) / 4
    places = np.exp(-((np.arange(16) - np.array([[2], [6], [10], [14]])) ** 2) / 2)
    return ((t**2 - 1) * np.exp(-(t**2) / 2))[:, None] * places[:, None] * 200


@pytest.fixture(scope="module")
def samples(templates):
    values = np.random.default_rng(0).normal(0, 20, (60000, 16))
    for time, unit in zip(TIMES, UNITS, strict=True):
        values[time - PEAK : time - PEAK + 61] += templates[unit]
    return values.astype(np.int16)


def check(spikes):
    assert_array_equal(spikes.units, UNITS)
    assert_array_equal(spikes.times, TIMES)
    assert len(spikes) == len(TIMES) and spikes.rate == RATE and spikes.amplitudes.min() > 8


def test_spikes_are_like_the_recording(kind, samples, templates):
    spikes = gpuspk.match(kind.make(samples), kind.make(templates), rate=RATE)
    kind.check(spikes.times, TIMES)
    kind.check(spikes.units, UNITS)


def test_other_layouts_and_types(samples, templates):
    unsigned = (samples.astype(np.int32) + 2**15).astype(np.uint16)
    for each in (np.asfortranarray(samples), samples.astype(">i2"), unsigned):
        check(pickle.loads(pickle.dumps(gpuspk.match(each, templates, rate=RATE))))
    check(gpuspk.match(samples[:, ::-1], templates, rate=RATE, channel_map=range(15, -1, -1)))
    check(gpuspk.match(samples, templates, rate=RATE, whitening=np.eye(16) / 20))


def test_live_spikes_come_within_the_latency(kind, samples, templates):
    live = gpuspk.Live(kind.make(samples[:30000]), templates, rate=RATE)
    assert live.latency == 105 and len(live.baseline) == (TIMES < 30000).sum()
    found = []
    for at in range(0, 6000, 15):
        found += [(*spike, at + 15) for spike in live.push(kind.make(samples[at : at + 15]))]
    times, units, _, _, reported = np.transpose(found)
    assert_array_equal(times, TIMES[TIMES < 5900])
    assert_array_equal(units, UNITS[TIMES < 5900])
    assert (reported - times).max() <= live.latency and live.samples == 6000


def test_live_packets_of_any_size_type_and_layout(samples, templates):
    live = gpuspk.Live(samples, templates, rate=RATE, batch=50, wait=100, highpass=300)
    whole = np.concatenate([live.push(samples), live.flush()])
    assert_array_equal(whole["time"], TIMES)
    with pytest.raises(ValueError, match=r"shape \(30, 15\), not \(samples, 16\)"):
        live.push(samples[:30, 1:])
    with pytest.raises(ValueError, match="NaN"):
        live.push(np.full((30, 16), np.nan))
    parts = samples[:0], np.asfortranarray(samples[:777]), samples[777:].astype(">f8")
    assert_array_equal(np.concatenate([*map(live.push, parts), live.flush()]), whole)
    assert (live.latency, live.set_aside, live.cut_short, live.blanked) == (150, 0, 0, 0)
    with pytest.raises(TypeError, match="hihgpass"):
        gpuspk.Live(samples, templates, rate=RATE, hihgpass=300)


def test_files_in_and_a_folder_out(samples, templates, tmp_path):
    samples.tofile(tmp_path / "raw.bin")
    np.save(tmp_path / "templates.npy", templates)
    raw, folder = tmp_path / "raw.bin", tmp_path / "phy"
    check(gpuspk.match(raw, templates, rate=RATE, channels=16))
    check(gpuspk.match(str(raw), tmp_path / "templates.npy", rate=RATE, channels=16, output=folder))
    assert_array_equal(np.load(folder / "spike_times.npy"), TIMES)
    check(gpuspk.match(samples, folder))


def test_mistakes_are_named(samples, templates):
    with pytest.raises(ValueError, match="rate=30000"):
        gpuspk.match(samples, templates)
    with pytest.raises(ValueError, match="channels"):
        gpuspk.match(samples[:, :8], templates, rate=RATE)
    with pytest.raises(ValueError, match="templates have shape"):
        gpuspk.match(samples, templates[0], rate=RATE)
    with pytest.raises(ValueError, match="output is only for"):
        gpuspk.match(samples, templates, rate=RATE, output="phy")
    with pytest.raises(FileNotFoundError, match="none.npy"):
        gpuspk.match("none.npy", templates, rate=RATE)


def test_a_raster_has_every_spike(samples, templates):
    pytest.importorskip("matplotlib")
    ax = gpuspk.match(samples, templates, rate=RATE).plot()
    assert_array_equal(ax.collections[0].get_offsets(), np.c_[TIMES / RATE, UNITS])


@pytest.fixture
def si():
    return pytest.importorskip("spikeinterface.core")


def test_spikeinterface_in_and_out(si, samples, templates):
    recording = si.NumpyRecording([samples[:1000], samples], RATE)
    recording.set_dummy_probe_from_locations(np.c_[np.zeros(16), 20 * np.arange(16)])
    named = si.Templates(templates, RATE, PEAK, unit_ids=np.array(list("dcba")))
    with pytest.raises(ValueError, match="2 segments"):
        gpuspk.match(recording, named)
    with pytest.raises(ValueError, match="own is 30000"):
        gpuspk.match(recording, named, segment=1, rate=20000)
    sorting = gpuspk.match(recording, named, segment=1).to_spikeinterface()
    assert list(sorting.unit_ids) == list("dcba") and sorting.sampling_frequency == RATE
    assert_array_equal(sorting.get_unit_spike_train("c"), TIMES[UNITS == 1])
    sorting = gpuspk.match(recording, templates, segment=1).to_spikeinterface()
    assert list(sorting.count_num_spikes_per_unit().values()) == [49, 49, 49, 0]


def test_a_recording_is_streamed_and_its_errors_arrive(si, samples, templates, monkeypatch):
    recording, lengths = si.NumpyRecording([np.tile(samples, (20, 1))], RATE), []
    read = recording.get_traces

    def watched(segment, first, end):
        lengths.append(end - first)
        return read(segment, first, end)

    monkeypatch.setattr(recording, "get_traces", watched)
    assert len(gpuspk.match(recording, templates)) == 20 * len(TIMES)
    assert max(lengths) * samples[0].nbytes <= 16 << 20
    monkeypatch.setattr(recording, "get_traces", lambda *_: {}["the disk is gone"])
    with pytest.raises(KeyError, match="disk is gone"):
        gpuspk.match(recording, templates)
    monkeypatch.setattr(recording, "get_traces", lambda *_: samples[:3])
    with pytest.raises(ValueError, match="another number of samples"):
        gpuspk.match(recording, templates)


SITES = np.column_stack([np.zeros(16), 20 * np.arange(16)])


def test_sorting_an_array(kind, samples):
    units = gpuspk.sort(kind.make(samples), rate=RATE, probe=SITES)
    kind.check(units.times, TIMES)
    kind.check(units.units, UNITS)
    assert units.good.all() and len(units) == 3 and units.drift.size == 0
    assert np.abs(units.quality["y"] - [40, 120, 200]).max() < 3


def test_sorting_files(samples, tmp_path):
    paths = [tmp_path / "a.dat", tmp_path / "b.dat"]
    samples[:25000].tofile(paths[0])
    samples[25000:].tofile(paths[1])
    np.save(tmp_path / "probe.npy", SITES)
    layout = {"channels": 16, "rate": RATE, "probe": tmp_path / "probe.npy"}
    assert_array_equal(gpuspk.sort(paths, **layout, output=tmp_path / "out").times, TIMES)
    assert_array_equal(np.load(tmp_path / "out" / "spike_clusters.npy"), UNITS)


def test_sorting_for_spikeinterface(samples):
    core = pytest.importorskip("spikeinterface.core")
    recording = core.NumpyRecording([samples], RATE)
    recording.set_dummy_probe_from_locations(SITES)
    sorting = gpuspk.sort(recording).to_spikeinterface()
    assert_array_equal(sorting.get_unit_spike_train(1), TIMES[UNITS == 1])
    assert list(sorting.get_property("quality")) == ["good"] * 3


def test_what_sorting_refuses_or_finds_empty(samples):
    with pytest.warns(gpuspk.ResultWarning, match="silent"):
        assert len(gpuspk.sort(np.zeros((RATE, 2)), rate=RATE)) == 0
    with pytest.raises(ValueError, match="rate"):
        gpuspk.sort(samples)
    with pytest.raises(ValueError, match="16 channels"):
        gpuspk.sort(samples, rate=RATE, probe=SITES[1:])
