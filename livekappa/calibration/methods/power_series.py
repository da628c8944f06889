"""A trap's stiffness against laser power, over several calibrations."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from livekappa import fit
from livekappa.calibration.display import Shown, printable
from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Reason, Result, Value
from livekappa.dsp.blocks import real_array
from livekappa.errors import InputError
from livekappa.fit.uncertainty import Uncertainty
from livekappa.physics.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_POINTS = 3
UNLIKELY = 0.01
MILLIWATT = 1e-3
PN_PER_NM = 1e-3


class Point(msgspec.Struct, frozen=True):
    """One calibration, in SI units. `stderr` is the one that weighed in the fit."""

    file: str | None
    power: float
    power_sd: float
    stiffness: float
    stderr: float
    residual: float  # in standard deviations, those of the power included


class PowerSeries(msgspec.Struct, frozen=True, kw_only=True):
    """stiffness = `intercept` + `slope` × power, in SI units."""

    channel: str
    reasons: list[Reason]  # none if the line is to be trusted
    slope: Value
    intercept: Value
    correlation: float  # of the two
    chi2: float
    dof: int
    p_value: float
    points: list[Point]

    def line(self, power_w: Array) -> Uncertainty:
        """The stiffness at these powers, with its statistical error."""
        errors = np.array([self.intercept.stderr, self.slope.stderr])
        covariance = np.outer(errors, errors) * [[1, self.correlation], [self.correlation, 1]]
        line = Uncertainty(np.array([self.intercept.value, self.slope.value]), covariance)
        return line.propagate(lambda both: both[0] + both[1] * np.asarray(power_w))

    def plot(self) -> "Figure":
        import matplotlib.pyplot as plt

        from livekappa.calibration.methods.power_plot import draw_series

        return draw_series(plt.figure(), [self])

    def rows(self) -> list[tuple[str, str]]:
        """The line in words, in the field's units."""
        slope = str(Shown(self.slope.value / PN_PER_NM, self.slope.stderr / PN_PER_NM, "pN/nm per W"))
        if self.slope.stderr_total > self.slope.stderr:
            slope += f" (± {self.slope.stderr_total / PN_PER_NM:.2g} in all)"
        intercept = Shown(self.intercept.value / PN_PER_NM, self.intercept.stderr / PN_PER_NM, "pN/nm")
        fitness = f"χ² {self.chi2:.3g} on {self.dof} dof, probability {self.p_value:.2g}"
        return [("slope", slope), ("intercept", str(intercept)), ("fit", fitness)]

    def __str__(self) -> str:
        lines = [f"{self.channel}: {'doubtful' if self.reasons else 'good'}"]
        lines += [f"  {name:<10} {text}" for name, text in self.rows()]
        for point in self.points:
            stiffness = Shown(point.stiffness / PN_PER_NM, point.stderr / PN_PER_NM, "pN/nm")
            power = f"{point.power / MILLIWATT:g} mW"
            lines.append(f"  {power:>10} {stiffness!s:>26} {point.residual:+6.1f} σ  {point.file or ''}".rstrip())
        lines += [f"  - {reason.message}" for reason in self.reasons]
        return "\n".join(map(printable, lines))


def fit_power_series(
    results: Sequence[Result], power_mw: ArrayLike, power_sd_mw: ArrayLike = 0.0, *, same_bead: bool = True
) -> PowerSeries:
    """A straight line through one channel's stiffnesses, with errors in both coordinates.

    With the `same_bead` throughout, the errors of its diameter and the like move all the points together, and go to
    the slope's `stderr_total`. Otherwise they count as each point's own.
    """
    power, power_sd = checked_powers(len(results), power_mw, power_sd_mw)
    values = [_stiffness(result, number) for number, result in enumerate(results, 1)]
    stiffness = np.array([value.value for value in values])
    stderr = np.array([value.stderr if same_bead else value.stderr_total for value in values])
    line = fit.fit_line(power, stiffness, noiselvl=stderr, xerr=power_sd if power_sd.any() else None)
    chi2, dof, p_value = line.stats["chi2"], len(values) - 2, line.stats["p_value"]

    found = [
        Reason("doubtful_point", f"{_name(result, number)} is doubtful. {result.reasons[0].message}")
        for number, result in enumerate(results, 1)
        if result.reasons
    ]
    widening = 1.0
    if p_value < UNLIKELY:
        widening = math.sqrt(chi2 / dof)
        message = (
            f"The points miss the line by more than their errors, so its own are widened {widening:.2g} times. Check "
            "that each power belongs to its file, state the powers' error, and look for heating by the laser."
        )
        found.append(Reason("poor_fit", message))
    elif p_value > 1 - UNLIKELY / 10:
        found.append(Reason("too_good", "The points lie closer to the line than their errors allow. Check those."))
    origins = dict.fromkeys(origin for value in values for origin in value.budget if same_bead and origin != "fit")
    shares = {origin: np.mean([value.budget.get(origin, 0) / value.value for value in values]) for origin in origins}
    intercept, slope = (
        _value(estimate, widening, unit, shares)
        for estimate, unit in ((line.interceptUncert, "N/m"), (line.slopeUncert, "N/m/W"))
    )
    if line.interceptUncert.p_value() < UNLIKELY / 10 and widening == 1:
        found.append(Reason("intercept", "The line misses zero. Check the power meter's zero, and look for heating."))
    residuals = line.residuals / np.hypot(stderr, line.slope * power_sd)
    table = np.column_stack([power, power_sd, stiffness, stderr, residuals]).tolist()
    return PowerSeries(
        channel=results[0].channel,
        reasons=found,
        slope=slope,
        intercept=intercept,
        correlation=float(line.paramUncert.covariance[0, 1] / line.paramUncert.std.prod()),
        chi2=chi2,
        dof=dof,
        p_value=p_value,
        points=[Point(result.file, *row) for result, row in zip(results, table, strict=True)],
    )


def checked_powers(count: int, power_mw: ArrayLike, power_sd_mw: ArrayLike) -> tuple[Array, Array]:
    """Both in watts, with an entry for each calibration."""
    power, power_sd = real_array("power_mw", power_mw).ravel(), real_array("power_sd_mw", power_sd_mw).ravel()
    if len(power) != count:
        raise InputError(f"there are {count} calibrations but {len(power)} values of power_mw: give one for each")
    if len(power_sd) not in (1, count):
        raise InputError(f"power_sd_mw has {len(power_sd)} values: give one, or one for each of the {count} powers")
    if not (np.isfinite(power).all() and (power > 0).all() and np.isfinite(power_sd).all() and (power_sd >= 0).all()):
        raise InputError("power_mw must be finite and positive, and power_sd_mw finite and not negative")
    if count < FEWEST_POINTS or not np.ptp(power):
        raise InputError(f"testing a line takes at least {FEWEST_POINTS} calibrations, not all at the same power")
    return power * MILLIWATT, np.broadcast_to(power_sd, count) * MILLIWATT


def _stiffness(result: Result, number: int) -> Value:
    if not isinstance(result, Result) or not isinstance(result.probe, Trap):
        raise InputError(f"calibration {number} is not the result for a trap")
    if "stiffness" not in result.values:
        why = result.reasons[0].message if result.verdict in ("invalid", "settling") else result.notes[-1]
        raise InputError(f"{_name(result, number)} has no stiffness. {why}")
    return result.values["stiffness"]


def _name(result: Result, number: int) -> str:
    return f"{result.file or f'Calibration {number}'}, channel {result.channel},"


def _value(estimate: Uncertainty, widening: float, unit: str, shares: dict[str, np.floating]) -> Value:
    value, stderr = float(estimate.mean), widening * float(estimate.std)
    low, high = (value + widening * (estimate.ci(95) - value)).tolist()
    budget = {"fit": stderr} | {origin: abs(value) * float(share) for origin, share in shares.items()}
    return Value(value, stderr, (low, high), math.hypot(*budget.values()), unit, budget)
