"""The noise of a spectrum that someone else averaged, from the scatter of its bins."""

import math

import numpy as np

from livekappa.dsp.spectrum import variance_per_bin
from livekappa.physics.arrays import Array

LONGEST_LAG = 12
MOST_BINS = 50_000
LEAST_VARIANCE = 1e-8  # a computed curve has no scatter at all
TRIM_SD = 3.5
_TRIMMED_VARIANCE = 0.9939  # of a Gaussian cut at TRIM_SD


def estimate_covariance(psd: Array, averages: float | None) -> Array:
    """`Spectrum.covariance` of positive bins. The window, overlap and smoothing behind them need not be known."""
    log_power = np.log(psd[-MOST_BINS:])
    longest = min(LONGEST_LAG, len(log_power) // 40)
    if longest < 3:
        measured = np.array([_curvature_variance(log_power, 1) / 6])
    else:
        # A second difference at lag d is blind to slope, and has the variance 6 c(0) − 8 c(d) + 2 c(2d).
        variances = np.array([_curvature_variance(log_power, lag) for lag in range(1, longest + 1)])
        noise = 3 / math.sqrt(len(log_power))
        # It levels off at the first lag without correlation; much further on, the spectrum's own curvature enters.
        level = next((lag for lag in range(1, longest) if variances[lag] < variances[lag - 1] * (1 + noise)), longest)
        measured = np.zeros(2 * level)
        measured[0] = variances[level - 1 : level + 1].mean() / 6
        for lag in range(level - 1, 0, -1):
            measured[lag] = max(0.0, (6 * measured[0] + 2 * measured[2 * lag] - variances[lag - 1]) / 8)
        measured = measured[:level]
    # The logarithm of a gamma variable of relative variance v has very nearly the variance exp(v) − 1.
    covariance = np.log1p(measured)
    covariance[0] = min(max(covariance[0], LEAST_VARIANCE), 1.0)
    if averages and (longest < 3 or variance_per_bin(covariance) < 1 / averages):
        return np.array([1 / averages])
    return covariance


def _curvature_variance(log_power: Array, lag: int) -> float:
    """The variance of the second difference, with spurs and sharp peaks trimmed away."""
    squares = (log_power[2 * lag :] - 2 * log_power[lag:-lag] + log_power[: -2 * lag]) ** 2
    rough = float(np.median(squares)) / 0.455  # the median of χ² with one degree of freedom
    return float(squares[squares <= TRIM_SD**2 * rough].mean()) / _TRIMMED_VARIANCE
