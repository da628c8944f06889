"""The slow choices that traps and levers share: which points to mask, and which band to fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from livekappa.calibration.choices import masking
from livekappa.calibration.choices.selection import Candidates, Choice, is_plausible, is_swapped
from livekappa.calibration.likelihood.model import TERMS, Data, Layout, Model, Solution, guess, resolution_hz
from livekappa.calibration.likelihood.scoring import PARAMETERS
from livekappa.calibration.likelihood.shapes import Shape
from livekappa.calibration.result import Reason
from livekappa.calibration.setup import FitSettings
from livekappa.dsp import spurs
from livekappa.dsp.binning import Bins
from livekappa.dsp.cliffs import cliff_hz
from livekappa.dsp.spectrum import Resonance, Spectrum, variance_of_mean
from livekappa.dsp.spurs import Mask
from livekappa.physics.arrays import Array

FEWEST_POINTS = 12
MOST_MASKING_ROUNDS = 4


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
    lifetime_s: float = 10.0  # until the choices are made again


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
        self.masked, self._humps = self.excluded.copy(), np.zeros_like(self.excluded)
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

    def hz_at(self, point: float) -> float:
        below = min(max(int(point), 0), len(self.frequency_hz) - 2)
        return float(np.interp(point, [below, below + 1], self.frequency_hz[below : below + 2]))

    def within(self, band: slice, low_hz: float, high_hz: float) -> slice:
        points = self.points(low_hz, high_hz)
        start = min(max(band.start, points.start), band.stop)
        return slice(start, max(start, min(band.stop, points.stop)))

    def is_enough(self, band: slice) -> bool:
        return int(np.count_nonzero(~self.masked[band])) >= FEWEST_POINTS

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

    def mask_lines(self, band: slice) -> None:
        """Before there is a fit, masks what stands above a running median."""
        if self.settings.mask_spurs:
            # The first bins of a steep spectrum stand above any median, but not above the bins before them.
            descent = np.minimum.accumulate(self.psd[max(band.start - 1, 0) : band.stop])[-(band.stop - band.start) :]
            smooth = np.maximum(spurs.baseline(self.psd[band], self.covariance[0]), descent * (band.start > 0))
            self._remask(band, masking.lines(self.frequency_hz[band], self.psd[band] / smooth, self.covariance[0]))

    def curve_at(self, band: slice, fit: Solution) -> Array:
        return np.exp(np.interp(self.frequency_hz[band], fit.model.layout.frequency_hz, np.log(fit.curve)))

    def allowed(self, term: str, plausible: bool = True) -> tuple[bool, ...]:
        """Whether to fit a term: as the user said, or both ways if it is plausible."""
        wish = getattr(self.settings, term, None)  # blur has no switch of its own: `exposure_s` settles it
        if term == "diode" and self.settings.implies_diode:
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
        terms: dict[str, tuple[bool, ...]],
        start: Solution,
        resonance: Resonance | None = None,
    ) -> Choice:
        """The choice over the first of these ever narrower bands that fits, or else the widest that fits about best."""
        candidates = Candidates(shapes, terms, self._incumbent.name if self._incumbent else None)
        tried: list[Choice] = []
        for band in filter(self.is_enough, bands):
            choice = candidates.choose(*self.lay_out(band, resonance), start)
            for _ in range(1 if tried else MOST_MASKING_ROUNDS):
                if not self._mask_against(choice, resonance):
                    break
                choice = candidates.choose(*self.lay_out(band, resonance), choice.best)
            if is_plausible(choice.best):
                start = choice.best
                if not choice.model_error and not is_swapped(choice.best):
                    return choice
            tried.append(choice)
        tried = [choice for choice in tried if is_plausible(choice.best)] or tried
        tolerable = max(1.5 * min(choice.model_error for choice in tried), masking.HARMLESS_MODEL_ERROR)
        return next(choice for choice in tried if choice.model_error <= tolerable)

    def plan(self, choice: Choice) -> Plan:
        best, bins = choice.best, choice.best.model.layout.bins
        plan = Plan(bins, best, model_error=choice.model_error, masked_hz=self.masked_hz(bins))
        plan.rival_covariance, plan.foreign_fraction = choice.rival_covariance(), self._foreign_fraction(choice)
        residuals = choice.widened.residuals(best.curve)[bins.used]
        plan.worst_residual = max(0.0, float(residuals.max()) - 4)
        if choice.model_error:
            expected = math.sqrt((choice.data.chi2_inflation - 1) / 2) / 2
            plan.correlation = max(0.0, float(residuals[1:] @ residuals[:-1] / (residuals @ residuals)) - expected)
        weights = choice.weights()
        for term in ("diode", "floor"):
            if term not in best.model.terms and weights @ [term in rival.model.terms for rival in choice.rivals] > 0.3:
                plan.notes.append(f"A {term} is neither needed nor ruled out; the errors allow for that.")
        return plan

    def masked_hz(self, bins: Bins) -> tuple[tuple[float, float], ...]:
        masked = spurs.runs(~bins.used.repeat(bins.counts[bins.band])) + bins.points.start
        return tuple(map(tuple, (self.frequency_hz[masked - [0, 1]] + [-self.step_hz / 2, self.step_hz / 2]).tolist()))

    def _mask_against(self, choice: Choice, resonance: Resonance | None) -> bool:
        """Masks afresh what stands above this fit, and says whether that changed anything."""
        if not self.settings.mask_spurs:
            return False
        band, variance = choice.best.model.layout.bins.points, self.covariance[0]
        ratio = self.psd[band] / self.curve_at(band, choice.best)
        # Without the masked points, a strong line's leakage cannot raise its own baseline.
        ratio /= np.maximum(spurs.baseline(np.where(self.masked[band], 1.0, ratio), variance), 1.0)
        lines = masking.lines(self.frequency_hz[band], ratio, variance, resonance)
        if self._remask(band, lines):
            return True
        self._humps[band] |= masking.humps(choice, resonance)
        return self._remask(band, lines)

    def _remask(self, band: slice, lines: Mask) -> bool:
        masked = masking.without_wide(self.frequency_hz[band], lines | self._humps[band]) | self.excluded[band]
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
