"""A quick subset of `python -m benchmarks.validation`."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.grid import FAULTS, GRID, NUISANCES
from livekappa import Trap

SEEDS = 12


def deviations(case, seeds):
    """Each record's result, and its error in stiffness: relative, and in standard errors."""
    results, truths = zip(*(case.calibrate(seed) for seed in range(seeds)), strict=True)
    values = [result.values["stiffness"] for result in results]
    relative = np.log([value.value for value in values]) - np.log(truths)
    return results, relative, relative / [value.stderr / value.value for value in values]


def test_clean_records_are_good_efficient_and_honest():
    good, in_errors, in_bounds = [], [], []
    for case in GRID:
        results, relative, scores = deviations(case, SEEDS)
        assert np.abs(scores).max() < 4.5, case.name
        assert abs(scores.mean()) < 4 / np.sqrt(SEEDS), case.name
        good += [result.verdict == "good" for result in results]
        in_errors += list(scores)
        in_bounds += list(relative / case.cramer_rao())
    assert np.mean(good) >= 0.95
    assert 0.92 <= np.mean(np.abs(in_errors) < stats.norm.ppf(0.975)) <= 0.98
    assert np.sqrt(np.mean(np.square(in_bounds))) < 1.3


@pytest.mark.parametrize("case", NUISANCES, ids=lambda case: case.name)
def test_a_nuisance_still_gives_the_right_value(case):
    results, relative, scores = deviations(case, 3)
    assert [result.verdict for result in results].count("good") >= 2
    assert np.abs(scores).max() < 3.5
    assert np.abs(relative).max() < (0.05 if isinstance(case.probe, Trap) else 0.06)


@pytest.mark.parametrize(("case", "nothing_thermal"), FAULTS, ids=[case.name for case, _ in FAULTS])
def test_a_fault_is_never_good(case, nothing_thermal):
    for seed in range(3):
        result, _ = case.calibrate(seed)
        assert result.verdict == "invalid" if nothing_thermal else result.verdict != "good"
        assert result.reasons
        if result.verdict == "invalid":
            assert not {"stiffness", "sensitivity", "force_sensitivity"} & result.values.keys()
