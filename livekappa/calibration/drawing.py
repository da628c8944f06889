"""What the report and the live window both draw: a result's curves in the field's units, with ranges and ticks."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livekappa.calibration.display import field_unit, headline, position_unit
from livekappa.calibration.result import Result
from livekappa.physics.arrays import Array

Range = tuple[float, float]

ZOOM_LINEWIDTHS = 12  # on each side of a resonance, where its power has fallen some 600-fold
LOWEST_ZOOMED_QUALITY = 5
DEPTH_BELOW_FIT = 100  # an anti-alias filter can fall for many more decades, which would flatten the rest

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_EXPONENT = re.compile(r"(?<=[\d)])e([+-]?\d+)\b")


class SpectrumCurves(NamedTuple):
    """Arrays of one length. What a logarithmic axis cannot show is NaN."""

    frequency_hz: Array
    psd: Array
    fit: Array
    residuals: Array
    unit: str

    @property
    def whole_hz(self) -> Range:
        """All the frequencies, with a margin in which an end of the band can be seen and grasped."""
        low, high = self.frequency_hz[[0, -1]].tolist()
        margin = (high / low) ** 0.02
        return low / margin, high * margin

    @property
    def is_used(self) -> NDArray[np.bool_]:
        """Which bins were fitted. With no fit at all, none is set apart."""
        return ~np.isnan(self.residuals) | np.isnan(self.residuals).all()

    def within(self, range_hz: Range) -> slice:
        return slice(*self.frequency_hz.searchsorted(range_hz))

    def power_range(self, range_hz: Range) -> Range:
        """Limits that show the spectrum between two frequencies, and span at least a decade."""
        psd, fit = self.psd[self.within(range_hz)], self.fit[self.within(range_hz)]
        if np.isnan(psd).all():
            psd = self.psd
        low, high = np.nanmin(psd), np.nanmax(np.append(psd, fit))
        if not np.isnan(fit).all():
            low = max(min(low, np.nanmin(fit)), np.nanmin(fit) / DEPTH_BELOW_FIT)
        margin = max((high / low) ** 0.06, math.sqrt(12 * low / high))
        return float(low / margin), float(high * margin)

    def residual_reach(self, range_hz: Range) -> float:
        """A round limit that holds every residual between two frequencies."""
        worst = np.nanmax(np.abs(self.residuals[self.within(range_hz)]), initial=0.0)
        return 5.0 * 2 ** math.ceil(math.log2(max(worst / 4.8, 1)))


class Histogram(NamedTuple):
    position: Array  # of each bin's centre, from the mean
    counts: Array
    gaussian: Array
    unit: str

    @property
    def edges(self) -> Array:
        width = self.position[1] - self.position[0]
        return np.append(self.position, self.position[-1] + width) - width / 2


class Allan(NamedTuple):
    time_s: Array
    deviation: Array
    expected: Array  # from the spectrum's fit; NaN without one
    unit: str


def spectrum_curves(result: Result) -> SpectrumCurves | None:
    """The result's spectrum, if there is anything to draw."""
    curves = result.curves
    if "psd" not in curves:
        return None
    unit, size = field_unit(result, f"{result.signal_unit}^2/Hz")
    psd, fit = (
        np.where((curves[name] > 0) & np.isfinite(curves[name]), curves[name], np.nan) for name in ("psd", "fit")
    )
    if np.count_nonzero(psd > 0) < 2:
        return None
    residuals = np.where(np.isfinite(curves["residuals"]), curves["residuals"], np.nan)
    return SpectrumCurves(curves["frequency_hz"], psd / size, fit / size, residuals, unit)


def zoom_hz(result: Result, spectrum: SpectrumCurves) -> Range | None:
    """The frequencies that show a narrow resonance's shape. A failed fit may be on the wrong peak, and gets none."""
    resonance, quality = result.values.get("resonance_frequency"), result.values.get("quality_factor")
    if not (resonance and quality and headline(result)) or quality.value < LOWEST_ZOOMED_QUALITY:
        return None
    relative_width = max(1 / quality.value, (result.fit.resolution_hz or 0) / resonance.value)
    reach = math.exp(min(ZOOM_LINEWIDTHS * relative_width, ZOOM_LINEWIDTHS / LOWEST_ZOOMED_QUALITY))
    low, high = max(resonance.value / reach, spectrum.whole_hz[0]), min(resonance.value * reach, spectrum.whole_hz[1])
    return (low, high) if low < high else None


def position_histogram(result: Result) -> Histogram | None:
    curves = result.curves
    if "histogram_counts" not in curves:
        return None
    unit, size = position_unit(result)
    position = curves["histogram_position"]
    return Histogram((position - position.mean()) / size, curves["histogram_counts"], curves["histogram_fit"], unit)


def allan_curves(result: Result) -> Allan | None:
    """The Allan deviation, if it has enough points to draw."""
    curves = result.curves
    is_known = curves.get("allan_deviation", np.empty(0)) > 0
    if is_known.sum() < 2:
        return None
    unit, size = position_unit(result)
    time_s, deviation = curves["allan_time_s"], curves["allan_deviation"]
    expected = curves.get("allan_fit", np.zeros_like(time_s))
    expected = np.where(expected > 0, expected, np.nan)
    return Allan(time_s[is_known], deviation[is_known] / size, expected[is_known] / size, unit)


def log_range(*values: Array) -> Range:
    """Limits for a logarithmic axis that hold all the values, with a margin."""
    together = np.concatenate(values)
    return float(np.nanmin(together) / 1.3), float(np.nanmax(together) * 1.3)


def linear_ticks(low: float, high: float, most: int) -> Array:
    """Round numbers between two limits: at most `most` of them."""
    decade = 10.0 ** math.floor(math.log10((high - low) / most))
    steps = decade * np.array([1, 2, 5, 4, 10, 20])  # in order of preference
    choices = [step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) for step in steps]
    return max((ticks for ticks in choices if len(ticks) <= most), key=lambda ticks: min(len(ticks), 3))


def log_ticks(low: float, high: float, most: int) -> Array:
    """Round numbers for a logarithmic axis, however little or much it spans."""
    if high < 5 * low:
        return linear_ticks(low, high, most)
    exponents = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = np.outer(10.0**exponents, steps).ravel()
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) <= most and (high < 100 * low or len(steps) == 1):
            return ticks
    return ticks[:: math.ceil(len(ticks) / most)]


def minor_ticks(low: float, high: float) -> Array:
    """The unlabelled marks of a logarithmic axis, if it spans enough to need them and not so much that they merge."""
    if not 5 * low <= high <= 1e8 * low:
        return np.empty(0)
    ticks = np.outer(10.0 ** np.arange(math.floor(math.log10(low)), math.log10(high)), np.arange(1.0, 10)).ravel()
    return ticks[(low <= ticks) & (ticks <= high)]


def linear_texts(ticks: Sequence[float]) -> list[str]:
    """Evenly spaced ticks, all with the same number of decimals."""
    step = ticks[1] - ticks[0] if len(ticks) > 1 else 0
    if step and 1e-4 <= max(map(abs, ticks)) < 1e7:
        return [typeset(f"{tick:z.{max(0, math.ceil(-math.log10(1.001 * step)))}f}") for tick in ticks]
    return [typeset(f"{tick:z.10g}") for tick in ticks]


def frequency_text(frequency_hz: float) -> str:
    """A tick on an axis in hertz: 500, 17.02k, 2M."""
    size, prefix = next(
        pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (0, "")) if frequency_hz >= 0.999 * pair[0]
    )
    return f"{frequency_hz / (size or 1):.10g}{prefix}"


def power_text(power: float) -> str:
    """A tick on a logarithmic axis: 10⁻⁶, 3×10⁻⁶."""
    digits, _, exponent = f"{power:.2e}".partition("e")
    return typeset(f"{float(digits):g}e{exponent}").removeprefix("1×")


def short_text(tick: float) -> str:
    """A tick on a logarithmic axis whose numbers are usually near one: 0.3, 20, 10⁻⁴."""
    return f"{tick:.4g}" if 0.00099 < tick < 9999 else power_text(tick)


def typeset(number: str) -> str:
    """A formatted number with its exponent raised and a real minus sign."""
    return _EXPONENT.sub(lambda match: "×10" + str(int(match[1])).translate(_SUPERSCRIPTS), number).replace("-", "−")
