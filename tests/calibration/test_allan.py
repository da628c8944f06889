"""The Allan deviation, and the ledger of pieces that it is measured from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livekappa import calibrate
from livekappa.calibration.tracking.ledger import Ledger
from livekappa.dsp.blocks import Block
from livekappa.dsp.ring import Ring
from tests.calibration.bench import RATE_HZ, TRAP, run_simulator, simulated


def by_definition(samples, size):
    means = samples[: len(samples) // size * size].reshape(-1, size).mean(axis=1)
    return np.sqrt(np.nanmean(np.diff(means) ** 2) / 2)


def test_it_follows_its_definition_across_a_gap():
    samples = simulated(seconds=20, offset_v=5.0)[0]["x"]
    samples[100_000:100_007] = np.nan
    curves = calibrate(samples, RATE_HZ, TRAP, allan=True).curves
    for time_s, deviation in zip(curves["allan_time_s"], curves["allan_deviation"], strict=True):
        expected = by_definition(samples, round(time_s * RATE_HZ))
        assert deviation == pytest.approx(expected, rel=0.003 + 1.5 * (time_s / 20) ** 0.5)


@pytest.mark.parametrize("probe", [{"hydrodynamics": False}, {"height_um": 1.0}], ids=["bulk", "wall"])
def test_through_the_daemon_it_falls_as_thermal_motion_must(probe):
    results, simulator = run_simulator({"corner_hz": 300}, probe=probe, fit={"allan": True})
    curves, truth = results["x"].curves, simulator.truth()
    time_s, deviation = curves["allan_time_s"], curves["allan_deviation"]
    assert (np.abs(deviation / curves["allan_fit"] - 1) < 0.06 + 3 * np.sqrt(time_s / 10)).all()
    # At long times it is sqrt(2 kB T γ / τ) / κ, with the steady drag.
    drag = truth["drag"] * (1.38 if "height_um" in probe else 1)
    limit_m = np.sqrt(2 * 1.380649e-23 * 298.15 * drag / time_s[-1]) / truth["stiffness"]
    assert curves["allan_fit"][-1] * truth["sensitivity"] == pytest.approx(limit_m, rel=0.04)
    assert results["x"].values["best_averaging_time"].value > 0.2
    assert "may still be falling" in results["x"].notes[-1]


def test_drift_sets_the_best_averaging_time():
    signals, simulator = simulated(seconds=30)
    white = simulator.psd(np.array([0.01]))[0] / 2  # σ² = white/τ + walk τ/3, which is least at sqrt(3 white/walk)
    best_s = 0.05
    walk = 3 * white / best_s**2
    drift = np.random.default_rng(0).normal(0, np.sqrt(walk / RATE_HZ), len(signals["x"])).cumsum()
    result = calibrate(signals["x"] + drift, RATE_HZ, TRAP, allan=True)
    low_s, high_s = result.values["best_averaging_time"].ci95
    assert best_s / 4 < low_s < best_s < high_s < 4 * best_s
    assert result.values["least_allan_deviation"].value == pytest.approx(np.sqrt(2 * white / best_s), rel=0.1)
    assert not any("falling" in note for note in result.notes)


@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 3]), st.integers(1, 40)), min_size=1, max_size=30))
def test_a_ledger_holds_whole_pieces_only_however_the_stream_is_cut(blocks):
    ring, stop, runs = Ring(1, 4096), 0, [0]
    ledger = Ledger(ring, [0], 16, lambda piece: piece[0, [0, -1]])
    for lost, count in blocks:
        runs = [*runs, count] if lost else [*runs[:-1], runs[-1] + count]
        ring.write(Block(stop + lost, np.arange(stop + lost, stop + lost + count, dtype=float)[np.newaxis]))
        stop += lost + count
        firsts, table = ledger.between(0, stop)
    assert len(firsts) == sum(run // 16 for run in runs)
    assert table.tolist() == [[first, first + 15] for first in firsts]
