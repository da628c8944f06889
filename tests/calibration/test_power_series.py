"""Stiffness against laser power, from Python and the command line."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

from livekappa import InputError, Result, Trap, fit_power_series
from livekappa.calibration.methods.budget import positive_value
from livekappa.calibration.result import Reason
from livekappa.calibration.setup import FitSettings
from livekappa.cli.main import main
from tests.calibration.bench import RATE_HZ, codes, simulated

POWER_MW = np.array([10.0, 20, 40, 80, 120, 160])
SLOPE = 5e-4  # N/m per W
BEAD_OPTIONS = ["--bead-diameter-um", "1", "--temperature-c", "25", "--sample-rate-hz", str(RATE_HZ)]


def results_of(stiffness, relative=0.02, **shares):
    values = (positive_value(float(value), relative, "N/m", shares) for value in stiffness)
    return [
        Result(verdict="good", values={"stiffness": value}, probe=Trap(), settings=FitSettings()) for value in values
    ]


def noisy(seed):
    random = np.random.default_rng(seed)
    return SLOPE * 1e-3 * (POWER_MW + random.normal(0, 1, 6)) * random.normal(1, 0.02, 6)


def test_the_line_minimises_chi2_with_errors_in_both_coordinates():
    stiffness = noisy(1)
    series = fit_power_series(results_of(stiffness, diameter=0.03), POWER_MW, 1.0)

    def scores(line):
        return (stiffness * 1e6 - line[0] - line[1] * POWER_MW) / np.hypot(0.02e6 * stiffness, line[1])

    expected = optimize.least_squares(scores, [0, 1], xtol=1e-12)
    assert [series.intercept.value * 1e6, series.slope.value * 1e3] == pytest.approx(expected.x, rel=1e-4)
    assert [point.residual for point in series.points] == pytest.approx(expected.fun, abs=1e-4)
    assert series.p_value == pytest.approx(stats.chi2.sf(2 * expected.cost, 4), rel=1e-4)
    covariance = np.linalg.inv(expected.jac.T @ expected.jac)
    assert series.slope.stderr * 1e3 == pytest.approx(covariance[1, 1] ** 0.5, rel=0.02)
    assert series.line(np.array([0.1])).std * 1e6 == pytest.approx(np.sqrt([1, 100] @ covariance @ [1, 100]), rel=0.02)
    assert series.slope.budget["diameter"] == pytest.approx(0.03 * series.slope.value)
    separate = fit_power_series(results_of(stiffness, diameter=0.03), POWER_MW, 1.0, same_bead=False)
    assert separate.slope.stderr == separate.slope.stderr_total > 1.3 * series.slope.stderr


def test_what_is_wrong_with_a_series_is_named():
    swapped = fit_power_series(results_of(noisy(1)[[0, 1, 3, 2, 4, 5]]), POWER_MW, 1.0)
    assert codes(swapped) == ["poor_fit"]
    assert abs(swapped.slope.value - SLOPE) < 3 * swapped.slope.stderr
    assert codes(fit_power_series(results_of(noisy(1) + 1e-5), POWER_MW, 1.0)) == ["intercept"]
    exact = results_of(SLOPE * 1e-3 * POWER_MW)
    exact[1].verdict, exact[1].reasons = "doubtful", [Reason("clipping", "It clips.")]
    assert codes(fit_power_series(exact, POWER_MW)) == ["doubtful_point", "too_good"]


@pytest.mark.parametrize(
    ("count", "power", "sd", "words"),
    [
        (3, [1, 2], 0, "3 calibrations but 2 values"),
        (2, [1, 2], 0, "at least 3"),
        (3, [2, 2, 2], 0, "same power"),
        (3, [1, np.nan, 3], 0, "finite and positive"),
        (3, [1, 2, 3], [1, 2], "one for each"),
    ],
)
def test_bad_powers_are_refused(count, power, sd, words):
    with pytest.raises(InputError, match=words):
        fit_power_series(results_of(noisy(0)[:count]), power, sd)


def test_the_command(tmp_path):
    paths = [str(tmp_path / f"{power:g}.npy") for power in POWER_MW[:4]]
    for seed, (path, power) in enumerate(zip(paths, POWER_MW, strict=False)):
        np.save(path, simulated(seconds=5, seed=seed, stiffness_pn_per_nm=SLOPE * power)[0]["x"])
    arguments = ["power-series", *paths, "--power-mw", "10,20,40,80", "--power-sd-mw", "0.2"]
    done = CliRunner().invoke(main, [*arguments, *BEAD_OPTIONS, "--json", "--plot", str(tmp_path / "line.svg")])
    series = json.loads(done.stdout)
    assert (done.exit_code, series["reasons"], series["dof"]) == (0, [], 2)
    assert series["slope"]["value"] == pytest.approx(SLOPE, abs=3 * series["slope"]["stderr"])
    assert "Laser power (mW)" in (tmp_path / "line.svg").read_text(encoding="utf-8")
    assert "pN/nm per W" in CliRunner().invoke(main, [*arguments, *BEAD_OPTIONS]).stdout

    no_bead = CliRunner().invoke(main, [*arguments, *BEAD_OPTIONS[2:]])
    assert (no_bead.exit_code, "give bead_diameter_um" in no_bead.stderr) == (2, True)
    np.save(paths[2], np.zeros(50_000))
    flat = CliRunner().invoke(main, [*arguments, *BEAD_OPTIONS])
    assert (flat.exit_code, "40.npy" in flat.stderr, "flat or stuck" in flat.stderr) == (1, True, True)
