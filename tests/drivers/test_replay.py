import time

import numpy as np
import pytest

from livekappa.drivers.replay import ReplaySettings
from livekappa.errors import InputError
from tests.formats.signals import RATE, TIME, XY, X, Y, table


def play(**settings):
    source = ReplaySettings(**settings).source()
    stream = source.open()
    readings = list(iter(source.read, None))
    source.close()
    source.close()
    return stream, readings


@pytest.mark.parametrize("speed", [0, 0.1])
def test_a_nameless_array_arrives_sample_for_sample(tmp_path, speed):
    np.save(tmp_path / "a.npy", XY.T)
    started = time.perf_counter()
    stream, readings = play(path=tmp_path / "a.npy", sample_rate_hz=RATE, channels=["x", "y"], speed=speed)
    assert (stream.sample_rate_hz, stream.channels, stream.can_wait) == (RATE, ("x", "y"), speed == 0)
    np.testing.assert_array_equal(np.hstack([reading.samples for reading in readings]), XY)
    assert not speed or (len(readings) > 1 and time.perf_counter() - started >= TIME[-1] / speed)


def test_channels_select_and_gaps_are_lost_samples(tmp_path):
    kept = np.r_[:300, 340:700]
    (tmp_path / "a.csv").write_text(table(TIME[kept], X[kept], Y[kept], header="t (s),x,y (nm)"), encoding="utf-8")
    stream, readings = play(path=tmp_path / "a.csv", channels=["y"], speed=0)
    assert (stream.channels, stream.units) == (("y",), ("m",))
    assert [(reading.lost, reading.samples.shape) for reading in readings] == [(0, (1, 300)), (40, (1, 360))]


def test_it_starts_again_when_reopened(tmp_path):
    np.save(tmp_path / "a.npy", X)
    source = ReplaySettings(path=tmp_path / "a.npy", sample_rate_hz=RATE, speed=0).source()
    for _ in range(2):
        source.open()
        np.testing.assert_array_equal(source.read().samples, [X])
        source.close()


def test_a_slow_replay_still_returns_from_each_read(tmp_path):
    np.save(tmp_path / "a.npy", X)
    source = ReplaySettings(path=tmp_path / "a.npy", sample_rate_hz=1, speed=1e-4).source()
    source.open()
    assert source.read().samples.shape == (1, 0)
    source.close()


def test_errors_speak_of_the_configuration(tmp_path):
    np.save(tmp_path / "a.npy", X)
    with pytest.raises(InputError, match="give sample_rate_hz"):
        play(path=tmp_path / "a.npy")
    np.savez(tmp_path / "a.npz", frequency=TIME * 1e6, psd=X**2)
    with pytest.raises(InputError, match="holds a spectrum"):
        play(path=tmp_path / "a.npz")
