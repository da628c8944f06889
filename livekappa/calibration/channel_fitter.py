"""Turns a channel's average into a result, with a verdict that weighs the samples as well as the spectrum."""

import math

import msgspec

from livekappa.calibration import reasons
from livekappa.calibration.calibrator import Calibrator, conclude
from livekappa.calibration.methods.cross_checks import Allan, add_equipartition
from livekappa.calibration.methods.histogram import Inspection, inspect
from livekappa.calibration.result import Reason, Result
from livekappa.calibration.tracking.tracker import Advice, View
from livekappa.physics.arrays import Array

INSPECTION_INTERVAL_S = 1.0
YOUNG_SEGMENTS, YOUNG_S, YOUNG_SAMPLES = 12, 1.0, 2000  # so short an average may not show yet what is there
LONGEST_SETTLING_S = 120.0
MANY_GLITCHES = 0.3
SHORTEST_DRIVE_S, QUIET_VARIANCE = 1.5, 0.55


class ChannelFitter:
    """`fit` and then `judge` make a result. In between, what concerns several channels can be added to it."""

    def __init__(self, calibrator: Calibrator, limits: tuple[float, float] | None, allan: Allan | None) -> None:
        self.calibrator, self._limits, self._allan = calibrator, limits, allan
        self._view: View | None = None
        self._inspection, self._inspected_s = Inspection(), -math.inf

    def fit(self, view: View, final: bool) -> Result:
        """A `final` fit starts cold, and knows that no more samples will come."""
        if final or (self._view and view.restarts != self._view.restarts):
            self.calibrator.reset()
            self._inspected_s = -math.inf
        self._view = view
        return self.calibrator.fit(view.spectrum)

    def judge(self, result: Result, final: bool) -> None:
        """Completes the result of the last `fit`, and gives it its verdict."""
        view = self._view
        assert view is not None
        if not 0 <= view.steady_s - self._inspected_s < min(INSPECTION_INTERVAL_S, view.steady_s / 2):
            self._inspect(view, result)
        result.curves.update(self._inspection.curves)
        if result.values:
            result.seconds_to_target = _seconds_to_target(result, view)
            result.values.update(self._inspection.values)
            result.notes += self._inspection.notes
        result.fit = msgspec.structs.replace(result.fit, dropped_segments=view.dropped_segments)
        flat = reasons.FLAT_SIGNAL in self._inspection.reasons
        if flat:
            result.reasons, result.values = [], {}
        conclude(result, not final and view.steady_s < LONGEST_SETTLING_S, self._doubts(view, result, final))
        young_s = max(YOUNG_S, YOUNG_SAMPLES / (result.sample_rate_hz or math.inf))
        young = view.spectrum.averages < YOUNG_SEGMENTS and view.steady_s < young_s
        if result.verdict == "invalid" and young and not final and not flat:
            result.verdict = "settling"

    def review(self) -> bool:
        """Redoes the slow choices if they are due, and says whether they were."""
        if not (self._view and self.calibrator.plan and self.calibrator.is_due(self._view.spectrum)):
            return False
        self.calibrator.survey(self._view.spectrum)
        return True

    def advice(self) -> Advice | None:
        if not (self._view and (plan := self.calibrator.plan)):
            return None
        is_driven = any(reason.code == "driven" for reason in plan.reasons)
        is_outdated = is_driven and self._view.steady_s > SHORTEST_DRIVE_S and _has_quietened(self._view.kept.centred)
        return Advice(self._view.restarts, self.calibrator.wanted_resolution_hz, plan.resonance, is_outdated)

    def _inspect(self, view: View, result: Result) -> None:
        plan = self.calibrator.plan
        independent = _independent_per_second(result) * min(view.steady_s, view.horizon_s)
        foreign_fraction, fitted = plan.foreign_fraction if plan else 0.0, self.calibrator.fitted
        self._inspection = inspect(view.kept, self._limits, independent, foreign_fraction)
        self._inspected_s = view.steady_s
        if fitted and result.method != "active":  # whose tone would rule the variance
            add_equipartition(self._inspection, result, fitted, len(view.kept.raw), foreign_fraction)
        if self._allan:
            self._allan.add(self._inspection, result, fitted)

    def _doubts(self, view: View, result: Result, final: bool) -> list[Reason]:
        found = self._inspection.reasons.copy()
        if view.dropped_fraction > MANY_GLITCHES and view.dropped_segments > 5:
            found.append(reasons.many_glitches(view.dropped_fraction))
        if view.suspicious and not final and reasons.CHANGING not in result.reasons:
            found.append(reasons.CHANGING)
        if view.changes and (rate_hz := result.sample_rate_hz):
            stretch_s = (result.first_sample or 0) / rate_hz, (result.last_sample or 0) / rate_hz
            restarted = result.settings.averaging == "auto"
            found.append(reasons.changed([at / rate_hz for at in view.changes], stretch_s if restarted else None))
        return found


def _has_quietened(samples: Array) -> bool:
    """Whether a drive has been switched off, which the change detector overlooks as it does any single line."""
    latest = samples[-max(len(samples) // 50, 200) :]
    return bool(latest.var() < QUIET_VARIANCE * samples.var())


def _independent_per_second(result: Result) -> float:
    """How many independent values each second gives to a fourth moment: 1/∫ρ⁴dt for the autocorrelation ρ."""
    if corner := result.values.get("corner_frequency"):
        return 4 * math.pi * corner.value
    if resonance := result.values.get("resonance_frequency"):
        quality = result.values["quality_factor"].value
        return resonance.value * min(16 / quality, 4 * math.pi * min(quality, 1))
    return 0.0


def _seconds_to_target(result: Result, view: View) -> float | None:
    value = result.values.get("stiffness") or result.values.get("corner_frequency") or result.values["peak_area"]
    assert result.fit.segment_length and result.sample_rate_hz
    averaged_s = result.fit.averages * result.fit.segment_length / 2 / result.sample_rate_hz
    if not 0 < value.stderr < value.value:
        return None
    needed_s = averaged_s * (value.stderr / value.value / result.settings.target_precision) ** 2
    if needed_s <= max(averaged_s, view.horizon_s) or math.isinf(view.horizon_s):
        return max(0.0, needed_s - averaged_s)
    if result.settings.averaging == "sliding" or needed_s >= 2 * view.horizon_s:
        return None
    # Past its horizon H, a fading average's worth W rises towards 2H, with 1/W − 1/2H decaying as exp(−2t/H).
    now, then = (1 / worth_s - 1 / (2 * view.horizon_s) for worth_s in (max(averaged_s, view.horizon_s), needed_s))
    return max(0.0, view.horizon_s - averaged_s) + view.horizon_s / 2 * math.log(now / then)
