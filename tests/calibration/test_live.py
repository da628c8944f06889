"""Following an experiment, on simulated time."""

import numpy as np
import pytest

from benchmarks import grid
from benchmarks.live import follow, last_stale_s
from livekappa import calibrate

TRAP = grid.trap("", 500, 20_000, 0)


def stiffness(result):
    return result.values["stiffness"]


def run(case, duration_s, *script, seed=0, **settings):
    simulator = case.simulator(seed, script=script)
    return list(follow(simulator, case.probe, duration_s, **settings)), case.simulator().truth()["stiffness"]


@pytest.mark.parametrize(("corner_hz", "rate_hz"), [(100, 10_000), (500, 78_125), (3000, 100_000)])
@pytest.mark.parametrize("factor", [1.3, 1 / 1.3])
def test_no_stale_result_is_good_for_long_after_a_step(corner_hz, rate_hz, factor):
    stale_s, limit_s = last_stale_s(grid.trap("", corner_hz, rate_hz, 0), 0, factor, max(3, 2000 / corner_hz))
    assert stale_s <= limit_s


def test_a_step_restarts_the_average_once_with_an_event():
    steps, truth = run(TRAP, 10, {"kind": "stiffness", "at_s": 5, "factor": 1.3})
    [event] = [event for _, _, events in steps for event in events]
    assert event.sample / 20_000 == pytest.approx(5, abs=0.5)
    last = steps[-1][1]
    assert last.verdict == "good"
    assert abs(stiffness(last).value - 1.3 * truth) < 3 * stiffness(last).stderr


def test_a_bead_arrives_and_leaves():
    steps, _ = run(TRAP, 9, {"kind": "no_bead", "duration_s": 3}, {"kind": "no_bead", "at_s": 6})
    verdicts = {round(now_s, 1): result.verdict for now_s, result, _ in steps}
    assert [verdicts[2.9], verdicts[5.9], verdicts[8.9]] == ["invalid", "good", "invalid"]
    assert all(verdict != "good" for now_s, verdict in verdicts.items() if not 3 < now_s < 6.4)


@pytest.mark.parametrize("amplitude_sigma", [2, 10, 100])
def test_a_lever_is_not_good_while_driven_and_recovers_after(amplitude_sigma):
    drive = {"kind": "driven", "at_s": 3, "duration_s": 5, "amplitude_sigma": amplitude_sigma}
    steps, truth = run(grid.USUAL_LEVER, 12, drive)
    assert all(result.verdict != "good" for now_s, result, _ in steps if 4 < now_s < 8)
    last = steps[-1][1]
    assert last.verdict == "good"
    assert abs(stiffness(last).value - truth) < 3 * stiffness(last).stderr


def test_clipping_that_sets_in_later_is_noticed():
    steps, _ = run(TRAP, 9, {"kind": "clipping", "at_s": 5, "limit_sigma": 2.5})
    assert "clipping" in [reason.code for reason in steps[-1][1].reasons]


def test_a_glitch_is_dropped_and_counted_without_a_restart():
    steps, truth = run(TRAP, 5, {"kind": "glitch", "at_s": 3})
    last = steps[-1][1]
    assert not any(events for _, _, events in steps)
    assert (last.verdict, last.fit.dropped_segments) == ("good", 2)
    assert abs(stiffness(last).value - truth) < 3 * stiffness(last).stderr


def test_a_steady_signal_keeps_its_average_and_its_model():
    steps, _ = run(TRAP, 300, interval_s=0.5)
    models = [result.model for _, result, _ in steps[10:]]
    assert not any(events for _, _, events in steps)
    assert np.mean([result.verdict == "good" for _, result, _ in steps]) > 0.95
    assert sum(map(str.__ne__, models, models[1:])) <= 4


def test_slow_drift_passes_through_the_horizon():
    steps, truth = run(TRAP, 500, {"kind": "stiffness", "factor": 1.1, "ramp_s": 300}, interval_s=2)
    assert not any(events for _, _, events in steps)
    assert stiffness(steps[-1][1]).value == pytest.approx(1.1 * truth, rel=0.012)


def test_the_waiting_time_for_the_target_precision_comes_true():
    steps, _ = run(TRAP, 20)
    now_s, early, _ = steps[20]
    reached_s = next(at_s for at_s, result, _ in steps if result.seconds_to_target == 0)
    assert reached_s == pytest.approx(now_s + early.seconds_to_target, rel=0.3)
    assert stiffness(steps[-1][1]).stderr < 0.01 * stiffness(steps[-1][1]).value


@pytest.mark.parametrize("averaging", ["auto", "sliding", "exponential"])
def test_error_bars_match_the_scatter_while_forgetting(averaging):
    steps, truth = run(TRAP, 450, interval_s=3, averaging=averaging, averaging_s=1.0)
    scores = [(stiffness(result).value - truth) / stiffness(result).stderr for _, result, _ in steps if result.method]
    assert len(scores) > 140
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=3 / np.sqrt(2 * len(scores)))


def test_segments_lengthen_until_a_sharp_resonance_is_resolved():
    steps, truth = run(grid.SHARP_LEVER, 30, interval_s=0.5)
    last = steps[-1][1]
    assert last.verdict == "good"
    assert last.fit.resolution_hz < 20_000 / 5000 / 3
    assert abs(stiffness(last).value - truth) < 3 * stiffness(last).stderr


def test_live_and_offline_agree_on_the_same_samples():
    live = run(TRAP, 8)[0][-1][1]
    offline = calibrate(TRAP.simulator().read(8 * 20_000)[0], 20_000, TRAP.probe)
    assert abs(stiffness(live).value - stiffness(offline).value) < 0.3 * stiffness(offline).stderr


def test_offline_the_result_covers_the_longest_steady_stretch():
    samples = TRAP.simulator(script=[{"kind": "stiffness", "at_s": 3, "factor": 1.5}]).read(200_000)[0]
    result, truth = calibrate(samples, 20_000, TRAP.probe), 1.5 * TRAP.simulator().truth()["stiffness"]
    assert [reason.code for reason in result.reasons] == ["changed"]
    assert 3 < result.first_sample / 20_000 < 3.6
    assert abs(stiffness(result).value - truth) < 3 * stiffness(result).stderr
