"""What the samples themselves reveal and their spectrum hides: a stuck input, clipping and a nonlinear detector."""

import math
from dataclasses import dataclass, field

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.result import Reason, Value
from livekappa.dsp.thinning import Kept
from livekappa.fit.gaussian import fit_gaussian
from livekappa.physics.arrays import Array

HISTOGRAM_BINS, HISTOGRAM_REACH_SD = 61, 5.0
FEWEST_SAMPLES, LEVEL_SAMPLES = 100, 1000
STUCK_INDEPENDENT_VALUES = 100  # no converter is so coarse that a moving probe holds one value for this many
FEWEST_CLIPPED, CLIPPING_PARTS = 8, 4
RAIL_MARGIN = 0.002  # of the input's range; a card's rails sit slightly off their nominal values
STRAY_SD, MOST_STRAY_FRACTION = 5.5, 3e-4
SIGNIFICANCE_SD = 5.0
# Real detectors are never quite linear. These much skewness and kurtosis go with about 3% in the diffusion constant.
TOLERATED_SKEWNESS, TOLERATED_KURTOSIS = 0.15, 0.1


@dataclass
class Inspection:
    """What a look at the samples adds to each result, until the next look."""

    reasons: list[Reason] = field(default_factory=list)
    curves: dict[str, Array] = field(default_factory=dict)
    variance: float | None = None
    values: dict[str, Value] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def inspect(kept: Kept, limits: tuple[float, float] | None, independent: float, foreign_fraction: float) -> Inspection:
    """`independent` is how many independent values the record holds for a fourth moment; 0 skips that test.

    `foreign_fraction` of the variance is tones and drift, which are not Gaussian and do no harm.
    """
    raw, centred = kept
    if len(raw) < FEWEST_SAMPLES:
        return Inspection()
    if not np.ptp(centred) or _is_stuck(raw, independent):
        return Inspection([reasons.FLAT_SIGNAL])
    gaussian = fit_gaussian(centred)
    standard = (centred - gaussian.mean) * (1 / gaussian.sd)
    found = []
    # A limit that held for only part of the time is not the extreme of the whole.
    parts = np.array_split(raw, CLIPPING_PARTS)
    clipped = max(_piled(raw, gaussian.sd), sum(_piled(part, gaussian.sd) for part in parts))
    if limits:
        clipped = max(clipped, count_at_rails(raw, limits))
    if clipped >= FEWEST_CLIPPED:
        found.append(reasons.clipping(clipped / len(raw)))
    elif independent:
        squares = standard * standard
        # A stray sample that was too small to show in the spectrum does no harm, but would rule the moments.
        if 0 < np.count_nonzero(stray := squares > STRAY_SD**2) <= MOST_STRAY_FRACTION * len(raw) + 1:
            squares[stray] = 0
            squares /= squares.mean()
        skewness, kurtosis = float(squares @ standard) / len(raw), float(squares @ squares) / len(raw) - 3
        noise = SIGNIFICANCE_SD * math.sqrt(1 / independent + 1 / len(raw))
        # A sine has an excess kurtosis of −1.5, and a mains hum with harmonics or a stray bump can be far from it.
        skewed = abs(skewness) > math.hypot(TOLERATED_SKEWNESS, math.sqrt(8) * noise) + 1.5 * foreign_fraction**1.5
        allowed = math.hypot(TOLERATED_KURTOSIS, math.sqrt(24) * noise)
        # The kurtosis of few values strays much further up than down.
        if (
            skewed
            or not -allowed - 2 * foreign_fraction**2 < kurtosis < allowed * (1.3 + allowed) + 4 * foreign_fraction**2
        ):
            found.append(reasons.not_gaussian(skewness, kurtosis))

    width = 2 * HISTOGRAM_REACH_SD / HISTOGRAM_BINS
    if len(levels := np.unique(raw[:LEVEL_SAMPLES])) > 1:
        # Bins that held unequal numbers of a coarse converter's steps would make a comb.
        step = float(np.diff(levels).min()) / gaussian.sd
        width = step * max(1, round(width / step))
    bins = 2 * max(int(HISTOGRAM_REACH_SD / width), 2) + 1
    slots = np.clip(standard / width + (bins / 2 + 1), 0, bins + 1).astype(np.intp)
    positions = gaussian.mean + gaussian.sd * width * (np.arange(bins) - bins // 2)
    curves = {
        "histogram_position": positions,
        "histogram_counts": np.bincount(slots, minlength=bins + 2)[1:-1].astype(float),
        "histogram_fit": gaussian.pdf(positions) * (len(raw) * width * gaussian.sd),
    }
    return Inspection(found, curves, gaussian.covariance)


def count_at_rails(samples: Array, limits: tuple[float, float]) -> int:
    margin = RAIL_MARGIN * (limits[1] - limits[0])
    return int(np.count_nonzero((samples <= limits[0] + margin) | (samples >= limits[1] - margin)))


def _is_stuck(raw: Array, independent: float) -> bool:
    """Whether the samples hold only one or two values, or stay at one for longer than a moving probe could."""
    if np.count_nonzero((raw == raw.min()) | (raw == raw.max())) >= 0.99 * len(raw):
        return True
    held = int(np.diff(np.flatnonzero(np.diff(raw, prepend=np.nan, append=np.nan))).max())
    return held > FEWEST_SAMPLES and held / len(raw) * independent > STUCK_INDEPENDENT_VALUES


def _piled(raw: Array, sd: float) -> int:
    """How many samples sit at the extremes, where that is more than a coarse converter's last step would hold."""
    total = 0
    for extreme in (raw.min(), raw.max()):
        if FEWEST_CLIPPED / 2 <= (count := int(np.count_nonzero(raw == extreme))) < len(raw):
            distances = np.abs(raw[raw != extreme] - extreme)
            beside = int(np.count_nonzero(distances < max(1.5 * distances.min(), 0.05 * sd)))
            total += count * (count > beside + 3 * math.sqrt(beside))
    return total
