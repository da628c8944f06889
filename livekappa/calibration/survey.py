"""The slow choices that traps and levers share: which points to mask, which terms to fit, how far to trust the model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from livekappa.calibration.model import TERMS, Data, Layout, Model, Solution, guess, resolution_hz
from livekappa.calibration.result import Reason
from livekappa.calibration.scoring import DIODE_FREQUENCY, FREQUENCY, PARAMETERS
from livekappa.calibration.setup import FitSettings
from livekappa.calibration.shapes import Shape
from livekappa.dsp import spurs
from livekappa.dsp.binning import Bins
from livekappa.dsp.cliffs import cliff_hz
from livekappa.dsp.spectrum import Resonance, Spectrum, variance_of_mean
from livekappa.dsp.spurs import Mask
from livekappa.physics.arrays import Array

FEWEST_POINTS = 12
# The fall in deviance that each term must earn. Aliasing has no parameter, and only has to break a tie.
PENALTIES = {"diode": 7.0, "aliasing": 1.0, "floor": 6.0, "drift": 12.0}
# A term that just failed to earn its place may well be there, so rivals are weighed with lighter penalties.
RIVAL_PENALTY_SHARE = 0.4
IMPLAUSIBLE_PENALTY = 10.0
SWAPPED_PENALTY = 6.0  # for a corner above the cut-off of the diode, which is rare
INCUMBENT_BONUS = 3.0  # keeps a live choice from flickering
POOR_P_VALUE = 1e-3
HARMLESS_MODEL_ERROR = 0.01
HUMP_SD = 4.2
MOST_HUMP_FRACTION = 0.2


class Choice(NamedTuple):
    """The best model over one band, with its rivals."""

    best: Solution
    rivals: list[Solution]
    data: Data  # without the model error
    model_error: float

    @property
    def p_value(self) -> float:
        residuals = self.data.residuals(self.best.curve)
        return self.data.p_value(float(residuals @ residuals), self.best.model.dof)


@dataclass
class Plan:
    """What a survey decided, for the warm refits to follow. Without a solution, `reasons` says why there is none."""

    bins: Bins
    solution: Solution | None = None
    reasons: list[Reason] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    model_error: float = 0.0
    correlation: float = 0.0  # between neighbouring residuals, beyond what the window explains
    worst_residual: float = 0.0  # beyond 4 standard deviations, so that the same outlier does not surprise twice
    rival_covariance: Array = field(default_factory=lambda: np.zeros((PARAMETERS, PARAMETERS)))
    masked_hz: tuple[tuple[float, float], ...] = ()
    foreign_fraction: float = 0.0  # of the signal's variance that is tones and drift, and so need not be Gaussian
    wanted_resolution_hz: float = math.inf
    resonance: Resonance | None = None


class Survey:
    """One look at a whole spectrum. `masked` marks the points that are left out, and changes as the fits improve."""

    def __init__(
        self, spectrum: Spectrum, settings: FitSettings, exposure_s: float | None, incumbent: Model | None
    ) -> None:
        assert spectrum.covariance is not None
        self.spectrum, self.settings, self.covariance = spectrum, settings, spectrum.covariance
        self.frequency_hz, self.step_hz = spectrum.frequency_hz, resolution_hz(spectrum)
        self._exposure_s, self._incumbent = exposure_s, incumbent
        self.excluded = ~(spectrum.psd > 0)
        for low_hz, high_hz in settings.exclude_hz:
            self.excluded[self.points(low_hz - self.step_hz / 2, high_hz + self.step_hz / 2)] = True
        self.masked = self.excluded.copy()
        positive = spectrum.psd > 0
        self.psd = spectrum.psd
        if positive.any() and not positive.all():
            self.psd = np.interp(self.frequency_hz, self.frequency_hz[positive], self.psd[positive])
        self.foreign_power = 0.0
        # Removing the mean spoils bins 0 and 1 of a Hann spectrum; other programs may also remove a trend.
        first_step_hz = self.frequency_hz[1] - self.frequency_hz[0]
        lowest = int(self.frequency_hz.searchsorted((1.5 if spectrum.segment_length else 2.5) * first_step_hz))
        self.whole = slice(lowest, len(self.frequency_hz) - 1)
        self.band = self.within(self.whole, *settings.band_hz) if settings.band_hz else self.whole

    def points(self, low_hz: float, high_hz: float) -> slice:
        return slice(int(self.frequency_hz.searchsorted(low_hz)), int(self.frequency_hz.searchsorted(high_hz, "right")))

    def within(self, band: slice, low_hz: float, high_hz: float) -> slice:
        points = self.points(low_hz, high_hz)
        start = min(max(band.start, points.start), band.stop)
        return slice(start, max(start, min(band.stop, points.stop)))

    def is_enough(self, band: slice) -> bool:
        return np.count_nonzero(~self.masked[band]) >= FEWEST_POINTS

    def failure(self, reason: Reason, wanted_resolution_hz: float = math.inf) -> Plan:
        bins = Bins(self.frequency_hz, self.whole, self.masked)
        return Plan(bins, reasons=[reason], wanted_resolution_hz=wanted_resolution_hz)

    def lay_out(self, band: slice, resonance: Resonance | None = None) -> tuple[Layout, Data]:
        bins = Bins(self.frequency_hz, band, self.masked, resonance)
        linewidth_hz = resonance.linewidth_hz if resonance else math.inf
        layout = Layout(self.spectrum, bins, self.settings, self._exposure_s, linewidth_hz)
        return layout, layout.data(bins.average(self.psd), self.covariance)

    def below_cliff(self, band: slice, steepest_slope: float) -> slice:
        """The band without what an anti-alias filter has removed."""
        if self.settings.band_hz or self.settings.lowpass_hz:
            return band
        bins = Bins(self.frequency_hz, band, np.zeros_like(self.masked))
        # A line cannot raise the envelope in which cliffs are sought, so the masks are not needed here.
        variance = variance_of_mean(self.covariance, bins.counts[bins.band])
        top_hz = cliff_hz(bins.frequency_hz[bins.band], bins.average(self.psd)[bins.band], variance, steepest_slope)
        lower = self.within(band, 0, top_hz) if top_hz else band
        return lower if self.is_enough(lower) else band

    def mask_lines(self, band: slice, fit: Solution | None = None) -> bool:
        """Masks the band's narrow lines afresh, and says whether that changed anything.

        They are sought against a running median, of the ratio to the fit once there is one.
        """
        if not self.settings.mask_spurs:
            return False
        ratio = self.psd[band] if fit is None else self.psd[band] / self.curve_at(band, fit)
        if fit is not None:  # so that a strong line's leakage does not raise its own baseline
            smooth = spurs.baseline(np.where(self.masked[band], 1.0, ratio), self.covariance[0])
            smooth = np.maximum(smooth, 1.0)
        else:
            smooth = spurs.baseline(ratio, self.covariance[0])
        ratio = ratio / smooth
        lines = spurs.mask_lines(ratio, spurs.find_lines(ratio, max(self.covariance[0], HARMLESS_MODEL_ERROR**2)))
        return self._remask(band, lines | self.excluded[band])

    def curve_at(self, band: slice, fit: Solution) -> Array:
        return np.exp(np.interp(self.frequency_hz[band], fit.model.layout.frequency_hz, np.log(fit.curve)))

    def allowed(self, term: str, plausible: bool = True) -> tuple[bool, ...]:
        """Whether to fit a term: as the user said, or both ways if it is plausible."""
        wish = getattr(self.settings, term)
        if term == "diode" and (self.settings.diode_frequency_hz, self.settings.diode_alpha) != (None, None):
            wish = True
        return (wish,) if wish is not None else (False, True) if plausible else (False,)

    def broadest_terms(self) -> list[str]:
        """Terms for a first fit, which no background may lead astray."""
        return [term for term in TERMS if self.allowed(term, term in ("floor", "drift"))[-1]]

    def gain_over_background(self, fit: Solution, data: Data) -> float:
        """The deviance that the probe explains beyond a floor and drift."""
        background = Model(fit.model.layout, fit.model.shape, ("floor", "drift"), thermal=False)
        used = data.power[data.averages > 0]
        start = guess(1, 1, floor=used.min() / 2, drift=used[:3].mean())
        return background.fit(data, background.start_from(start)).deviance - fit.deviance

    def settle(
        self,
        bands: Sequence[slice],
        shapes: Sequence[Shape],
        options: dict[str, tuple[bool, ...]],
        start: Solution,
        resonance: Resonance | None = None,
    ) -> Choice:
        """The choice over the first of these ever narrower bands that fits, or else the widest that fits about best."""
        tried: list[Choice] = []
        for band in bands:
            if tried and not self.is_enough(band):
                break
            choice = self._choose(band, shapes, options, start, resonance)
            if not tried:
                if self.mask_lines(band, choice.best):
                    choice = self._choose(band, shapes, options, choice.best, resonance)
                for _ in range(2):
                    if not self._mask_humps(choice):
                        break
                    choice = self._choose(band, shapes, options, choice.best, resonance)
            if not choice.model_error:
                return choice
            tried.append(choice)
            start = choice.best
        tolerable = max(1.5 * min(choice.model_error for choice in tried), HARMLESS_MODEL_ERROR)
        return next(choice for choice in tried if choice.model_error <= tolerable)

    def plan(self, choice: Choice) -> Plan:
        best, bins = choice.best, choice.best.model.layout.bins
        half_step = self.step_hz / 2
        masked = spurs.runs(self.masked[bins.points]) + bins.points.start
        edges = zip(
            self.frequency_hz[masked[:, 0]] - half_step, self.frequency_hz[masked[:, 1] - 1] + half_step, strict=True
        )
        plan = Plan(bins, best, model_error=choice.model_error, masked_hz=tuple((float(a), float(b)) for a, b in edges))
        plan.rival_covariance = _rival_covariance(best, choice.rivals)
        residuals = choice.data.with_model_error(choice.model_error).residuals(best.curve)[bins.used]
        plan.worst_residual = max(0.0, float(residuals.max()) - 4)
        if choice.model_error:
            expected = math.sqrt((choice.data.chi2_inflation - 1) / 2) / 2
            plan.correlation = max(0.0, float(residuals[1:] @ residuals[:-1] / (residuals @ residuals)) - expected)
        plan.foreign_fraction = self._foreign_fraction(choice)
        dropped = [term for term in ("diode", "floor") if term not in best.model.terms]
        if unsure := [term for term in dropped if _weight_with(term, choice.rivals) > 0.3]:
            plan.notes.append(
                f"The data neither need nor rule out a {' or a '.join(unsure)}: left out, with the errors widened for it."
            )
        return plan

    def _choose(
        self,
        band: slice,
        shapes: Sequence[Shape],
        options: dict[str, tuple[bool, ...]],
        start: Solution,
        resonance: Resonance | None,
    ) -> Choice:
        layout, data = self.lay_out(band, resonance)
        rivals = self._fit_all(layout, data, shapes, options, start)
        choice = Choice(min(rivals, key=self._score), rivals, data, 0.0)
        if choice.p_value > POOR_P_VALUE:
            return choice
        for final in (False, True):
            best, model_error = choice.best, 0.0
            for _ in range(3):
                model_error = _model_error(data, best)
                best = best.model.fit(data.with_model_error(model_error), best.parameters)
            if not final:
                rivals = self._fit_all(layout, data.with_model_error(model_error), shapes, options, best)
                best = min(rivals, key=self._score)
            choice = Choice(best, rivals, data, model_error)
        return choice

    def _fit_all(
        self, layout: Layout, data: Data, shapes: Sequence[Shape], options: dict[str, tuple[bool, ...]], start: Solution
    ) -> list[Solution]:
        """Every combination of terms; those with drift only if it earns its place beside the best without it."""

        def fit(shape: Shape, terms: Iterable[str], near: Solution) -> Solution:
            model = Model(layout, shape, terms)
            return model.fit(data, model.start_from(near))

        def combinations(drift: bool) -> list[Solution]:
            switches = product(*(options | {"drift": (drift,)}).values())
            term_sets = [[term for term, on in zip(options, switch, strict=True) if on] for switch in switches]
            return [fit(shape, terms, start) for shape in shapes for terms in term_sets]

        solutions = combinations(options["drift"][0])
        if len(options["drift"]) > 1:
            best = min(solutions, key=self._score)
            drifting = min(
                (fit(best.model.shape, best.model.terms | {"drift"}, near) for near in (best, start)), key=self._score
            )
            solutions.append(drifting)
            if self._score(drifting) < self._score(best):
                solutions += [
                    other
                    for other in combinations(True)
                    if other.model.name != drifting.model.name or other.deviance < drifting.deviance - 1
                ]
        return solutions

    def _score(self, solution: Solution) -> float:
        incumbent = self._incumbent is not None and solution.model.name == self._incumbent.name
        return _penalised(solution, 1.0) - INCUMBENT_BONUS * incumbent

    def _mask_humps(self, choice: Choice) -> bool:
        """Masks bins that stand out from their neighbours: a line too broad or too weak for `mask_lines`."""
        if not self.settings.mask_spurs:
            return False
        bins = choice.best.model.layout.bins
        used = np.flatnonzero(bins.used)
        ratio = (choice.data.power / choice.best.curve)[used]
        scores = spurs.gamma_score(ratio, choice.data.variance[used] + (choice.model_error / 2) ** 2)
        scores -= np.maximum(spurs.running_median(scores, 31), 0)
        scores /= max(1.0, 1.48 * float(np.median(np.abs(scores))))
        humps = np.zeros(len(bins.used), dtype=bool)
        for start, stop in spurs.runs(scores > 1).tolist():
            part = scores[start:stop]
            # Neighbouring narrow bins share noise, which is why the sum must reach further.
            if part.max() > HUMP_SD or (part.sum() / math.sqrt(len(part)) > 1.5 * HUMP_SD and len(part) < 15):
                humps[used[max(0, start - 1) : stop + 1]] = True
        if not 0 < humps.sum() <= MOST_HUMP_FRACTION * len(used):
            return False
        return self._remask(bins.points, self.masked[bins.points] | humps.repeat(bins.counts[bins.band]))

    def _remask(self, band: slice, masked: Mask) -> bool:
        if np.array_equal(masked, self.masked[band]) or np.count_nonzero(~masked) < FEWEST_POINTS:
            return False
        self.masked[band] = masked
        return True

    def _foreign_fraction(self, choice: Choice) -> float:
        best, bins = choice.best, choice.best.model.layout.bins
        counts = bins.counts[bins.band]
        drift = best.model.drift_at(best.parameters)
        in_band = counts @ (np.maximum(choice.data.power - best.curve, 0) * ~bins.used + drift)
        slowest = self.psd[: self.whole.start + 2]
        level = best.curve[0] - drift[0] if bins.points.start <= len(slowest) else np.median(self.psd[:50])
        below = max(0.0, float((slowest - level).sum()))
        return min(1.0, float((in_band + below + self.foreign_power) / self.psd.sum()))


def _penalised(solution: Solution, share: float) -> float:
    penalty = share * sum(PENALTIES[term] for term in solution.model.terms)
    # A diode or drift can mimic the probe, and push its frequency out of the band.
    frequency_hz = solution.model.layout.frequency_hz
    plausible = solution.converged and frequency_hz[0] / 2 < math.exp(solution.parameters[FREQUENCY]) < frequency_hz[-1]
    swapped = (
        DIODE_FREQUENCY in solution.model.free and solution.parameters[DIODE_FREQUENCY] < solution.parameters[FREQUENCY]
    )
    return solution.deviance + penalty + IMPLAUSIBLE_PENALTY * (not plausible) + SWAPPED_PENALTY * swapped


def _weights(rivals: Sequence[Solution]) -> Array:
    scores = np.array([_penalised(rival, RIVAL_PENALTY_SHARE) for rival in rivals])
    weights = np.exp((scores.min() - scores) / 2) if math.isfinite(scores.min()) else np.ones(len(scores))
    return weights / weights.sum()


def _weight_with(term: str, rivals: Sequence[Solution]) -> float:
    return float(_weights(rivals) @ [term in rival.model.terms for rival in rivals])


def _rival_covariance(best: Solution, rivals: Sequence[Solution]) -> Array:
    """What the choice of model adds to the covariance of the probe's own parameters (Burnham and Anderson's sum)."""
    own = slice(0, 3)
    total = np.zeros((PARAMETERS, PARAMETERS))
    for weight, rival in zip(_weights(rivals), rivals, strict=True):
        shift = (rival.parameters - best.parameters)[own]
        # A remote rival of little weight lies outside any 95% interval, yet would dominate a variance.
        if weight > (0.15 if np.abs(shift).max() > 0.1 else 0.01):
            total[own, own] += weight * np.outer(shift, shift)
    return total


def _model_error(data: Data, fit: Solution) -> float:
    """The relative error that each bin needs, beside its noise, to bring χ² down to its expectation."""
    squares = data.residuals(fit.curve) ** 2 * data.variance
    extra = 0.0
    for _ in range(30):  # Newton's method on 1/χ², which is nearly linear
        terms = squares / (data.variance + extra)
        chi2 = float(terms.sum())
        if chi2 < 1.001 * fit.model.dof:
            break
        extra += chi2 * (chi2 / fit.model.dof - 1) / float((terms / (data.variance + extra)).sum())
    return math.sqrt(extra)
