"""Peaks of any width, and whether each could be thermal.

A thermally excited resonance has skirts that fall as the inverse square of the distance from it. A tone has none,
even if it wanders.
"""

import math
from typing import NamedTuple

import numpy as np

from livekappa.dsp.spectrum import variance_of_mean, variance_per_bin
from livekappa.dsp.spurs import MEDIAN_WIDTH, baseline, find_lines, gamma_score, mask_lines
from livekappa.physics.arrays import Array

COARSENING = 6
MOST_PEAKS_PER_SCALE = 60
WINDOW_WIDTH_POINTS = 1.5  # a tone's apparent linewidth is below this; Hann's gives 0.95 to 1.3
INNER_SKIRT, OUTER_SKIRT = (1.5, 3.0), (4.0, 8.0)  # in linewidths
LEAST_SKIRT_SHARE = 0.35  # of what a Lorentzian of the same width would have
LEAST_SKIRT_POINTS = 0.005  # the linewidth that ten times a Hann window's leakage would suggest


class Peak(NamedTuple):
    """Positions and widths count the spectrum's points."""

    centre: float
    width: float  # at half height; from the skirts, if the window hides it
    area: float
    start: int
    stop: int
    resolved: bool
    skirted: bool

    def moved(self, points: int) -> "Peak":
        return self._replace(centre=self.centre + points, start=self.start + points, stop=self.stop + points)


def find_peaks(psd: Array, covariance: Array) -> list[Peak]:
    """Peaks up to a few percent of the spectrum's length in width. `psd` must be positive."""
    peaks: list[Peak] = []
    uncleaned: list[Peak] = []  # those that a coarser scale would find again
    cleaned, scale = psd.copy(), 1
    while scale == 1 or len(psd) // scale > 2 * MEDIAN_WIDTH:
        coarse = cleaned[: len(psd) // scale * scale].reshape(-1, scale).mean(axis=1)
        variance = float(variance_of_mean(covariance, np.array([scale]))[0])
        smooth = baseline(coarse, variance)
        # Very long averages show ripples that are significant and mean nothing.
        lines = find_lines(coarse / smooth, max(variance, 0.03**2))
        excess = coarse - smooth
        running = np.concatenate([[0], np.maximum(excess, 0).cumsum()])
        strongest = np.argsort((running[lines[:, 0]] - running[lines[:, 1]]) / smooth[lines[:, 0]])
        for start, stop in lines[strongest[:MOST_PEAKS_PER_SCALE]].tolist():
            part = excess[start:stop]
            area, top = float(part.sum()) * scale, part**2
            centre = (start + float(top @ np.arange(len(part)) / top.sum()) + 0.5) * scale - 0.5
            finer = [peak for peak in uncleaned if start * scale <= peak.centre < stop * scale]
            if sum(peak.area for peak in finer) > 0.4 * area:
                continue
            width = max(area / float(part.max()) * 2 / math.pi, (int((part > part.max() / 2).sum()) - 1) * scale)
            peak = Peak(centre, width, area, start * scale, stop * scale, resolved=True, skirted=True)
            # What is too narrow for a coarse scale to measure, or has a thermal core, is left for a fit to judge.
            if scale == 1 or (width > WINDOW_WIDTH_POINTS * scale and not any(core.skirted for core in finer)):
                peak = _examined(psd, covariance, peak)
            peaks.append(peak)
            if scale == 1 and not peak.skirted and not peak.resolved:
                near = slice(max(0, start - 100), stop + 100)
                line = mask_lines(psd[near] / smooth[near], np.array([[start, stop]]) - near.start)
                cleaned[near][line] = smooth[near][line]
            else:
                uncleaned.append(peak)
        scale *= COARSENING
    return peaks


def _examined(psd: Array, covariance: Array, peak: Peak) -> Peak:
    """The peak with its skirts judged, by the power at two distances on each side."""
    resolved = peak.width > WINDOW_WIDTH_POINTS
    unit = max(peak.width, 2.5)
    if not OUTER_SKIRT[1] * unit < peak.centre < len(psd) - 1 - OUTER_SKIRT[1] * unit:
        return peak._replace(resolved=resolved, skirted=resolved)
    inner, outer = (_levels(psd, peak.centre, unit, reach) for reach in (INNER_SKIRT, OUTER_SKIRT))
    near, far = unit * sum(INNER_SKIRT) / 2, unit * sum(OUTER_SKIRT) / 2
    background = math.sqrt(outer[0]) * math.sqrt(outer[1]) * (outer / outer[::-1]) ** (near / far / 2)
    # Of one side's ratio. A median has π/2 times the variance of a mean.
    points = unit * np.array([np.ptp(INNER_SKIRT), np.ptp(OUTER_SKIRT)]) + 1
    variance = min(1.0, math.pi / 2 * variance_per_bin(covariance) * float((1 / points).sum()))
    rise_per_width = peak.area * (near**-2 - far**-2) / (2 * math.pi)
    if resolved:
        least = background + LEAST_SKIRT_SHARE * peak.width * rise_per_width
        return peak._replace(skirted=bool(gamma_score(inner / least, variance).min() > -3))
    width = float((inner - background).mean()) / rise_per_width
    skirted = width > LEAST_SKIRT_POINTS and bool(gamma_score((inner / background).mean(), variance / 2) > 3)
    return peak._replace(width=min(width, peak.width) if skirted else peak.width, resolved=False, skirted=skirted)


def _levels(psd: Array, centre: float, unit: float, reach: tuple[float, float]) -> Array:
    """The typical power at these distances, below and above the centre."""
    near, far = reach[0] * unit, reach[1] * unit
    sides = psd[round(centre - far) : round(centre - near) + 1], psd[round(centre + near) : round(centre + far) + 1]
    return np.array([np.median(side) for side in sides])


def broad_peaks(frequency_hz: Array, power: Array, variance: Array) -> list[tuple[float, float]]:
    """Frequency and width, in hertz, of each hump in a logarithmically binned spectrum.

    They are sought in f·P, which has a maximum even for an overdamped resonance.
    """
    kernel = np.ones(5)
    weights = np.convolve(1 / variance, kernel, "same")
    level = np.convolve(np.log(frequency_hz * power) / variance, kernel, "same") / weights
    noise = np.sqrt(2 / weights)
    found = []
    for top in (1 + np.flatnonzero((level[1:-1] > level[:-2]) & (level[1:-1] >= level[2:]))).tolist():
        higher = np.flatnonzero(level > level[top])
        start, stop = higher[higher < top].max(initial=0), higher[higher > top].min(initial=len(level))
        # How far the level surely falls, on the side where it falls least, before it climbs above this top.
        valley = max((level + 3 * noise)[start:top].min(), (level + 3 * noise)[top:stop].min())
        if level[top] - 3 * noise[top] - valley > 0.1:
            half = start + np.flatnonzero(level[start:stop] > max(level[top] - math.log(2), (level[top] + valley) / 2))
            found.append((float(frequency_hz[top]), float(frequency_hz[half[-1]] - frequency_hz[half[0] - 1])))
    return found
