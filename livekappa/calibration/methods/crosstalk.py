"""Crosstalk between x and y, as the mixture whose removal leaves them incoherent (as in tweezercalib)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from livekappa import fit
from livekappa.calibration import reasons
from livekappa.calibration.methods.budget import plain_value, widened
from livekappa.calibration.result import Result
from livekappa.calibration.tracking.ledger import Ledger
from livekappa.calibration.tracking.wiring import NO_CROSSTALK, Shares
from livekappa.dsp.blocks import History
from livekappa.dsp.spectrum import hann_covariance, variance_of_mean
from livekappa.fit.uncertainty import Uncertainty, covariance_from_information
from livekappa.physics.arrays import Array

BAND_RATIO = 1.15
HIGHEST_CORNERS = 8  # further up, the noise floor and a multiplexed card's delay hide the coherence
FEWEST_PIECES, FEWEST_BANDS = 3, 5
GLITCH_POWER = 4.0  # times the median piece's
REFIT_GROWTH = 0.1  # the share of new samples that is worth another fit
# With equal corners only the sum of the two shares can be measured, and this prior splits it evenly.
USUAL_SHARE, LARGEST_SHARE = 0.2, 0.9
SIGNIFICANT_CHI2, SMALLEST_STEP = 14.0, 0.002
HIGHEST_COHERENCE = 0.9  # beyond this, x and y are all but one signal
HARMFUL_POWER = 0.02  # 1% in the sensitivity


class Estimate(NamedTuple):
    shares: Uncertainty
    size_ratio: float  # the RMS of y over that of x
    is_separable: bool


class Crosstalk:
    """Measures it in the first two rows of a history. `to_remove` follows the estimate, in significant steps only."""

    def __init__(self, history: History, removes: bool) -> None:
        self.to_remove = NO_CROSSTALK
        self._history, self._removes = history, removes
        self._ledger: Ledger | None = None
        self._estimate: Estimate | None = None
        self._stretch = 0, 0  # of the estimate

    def measure(self, pair: Sequence[Result], stretch: tuple[int, int], final: bool) -> None:
        """Renews the estimate if that is due, given the results for x and y and the samples that they share."""
        start, stop = stretch
        if not all("corner_frequency" in result.values and result.fit.band_hz for result in pair):
            self._estimate = None
            return
        is_fresh = max(abs(start - self._stretch[0]), stop - self._stretch[1]) < REFIT_GROWTH * (stop - start)
        if self._estimate and is_fresh and not final:
            return
        self._estimate, self._stretch = self._fit(pair, start, stop), stretch
        if self._removes and (estimate := self._estimate) and estimate.is_separable and self._is_news(estimate):
            y_in_x, x_in_y = estimate.shares.mean.tolist()
            self.to_remove = y_in_x, x_in_y

    def annotate(self, pair: Sequence[Result], removed: Shares) -> None:
        """Adds the estimate to results that were made with these shares taken out."""
        if self._estimate is None:
            return
        shares, ratio, is_separable = self._estimate
        for row, (result, other) in enumerate(zip(pair, reversed(pair), strict=True)):
            share, stderr = float(shares.mean[row]), float(shares.std[row])
            result.values["crosstalk"] = plain_value(share, stderr, "1")
            foreign_power = (max(abs(share - removed[row]) - 2 * stderr, 0) * ratio ** (1 - 2 * row)) ** 2
            if removed != NO_CROSSTALK:
                result.factors = result.factors | {"crosstalk_removed": removed[row]}
                # A wrong share rescales the cleaned signal. Where the two trade off, it does so at second order too.
                scale_error = math.hypot(share * shares.std[1 - row], shares.covariance[0, 1])
                for name, power in (("sensitivity", 1), ("force_sensitivity", 1), ("diffusion", 2)):
                    if name in result.values:
                        result.values[name] = widened(result.values[name], power * scale_error)
            if not is_separable:
                result.reasons.append(reasons.same_signal(other.channel))
            elif foreign_power > HARMFUL_POWER:
                result.reasons.append(reasons.crosstalk(other.channel, foreign_power, self._removes))

    def _fit(self, pair: Sequence[Result], start: int, stop: int) -> Estimate | None:
        length = max(result.fit.segment_length or 0 for result in pair)
        if self._ledger is None or self._ledger.length != length:
            self._ledger = Ledger(self._history, (0, 1), length, _CrossPowers(length))
        _, table = self._ledger.between(start, stop)
        edges = _edges(length)
        edges_hz = edges * (pair[0].sample_rate_hz or 0) / length
        used = _usable(edges_hz, pair)
        if len(table) < FEWEST_PIECES or used.sum() < FEWEST_BANDS:
            return None
        powers = table.reshape(len(table), 3, -1)[:, :, used]
        levels = (powers[:, :2] / np.median(powers[:, :2], axis=0)).mean(axis=2)
        powers = powers[(levels < GLITCH_POWER * np.median(levels, axis=0)).all(axis=1)]
        noise = np.sqrt(variance_of_mean(hann_covariance(len(powers), 0), np.diff(edges)[used]) / 2)
        corner_hz = math.sqrt(math.prod(result.values["corner_frequency"].value for result in pair))
        return _estimate(powers.mean(axis=0), noise, edges_hz[:-1][used] / corner_hz)

    def _is_news(self, estimate: Estimate) -> bool:
        step = estimate.shares.mean - self.to_remove
        is_large = np.abs(step * [estimate.size_ratio, 1 / estimate.size_ratio]).max() > SMALLEST_STEP
        precision, _ = covariance_from_information(estimate.shares.covariance)  # an inverse that never fails
        return is_large and step @ precision @ step > SIGNIFICANT_CHI2


class _CrossPowers:
    """The power of x, of y and of their product, in each band."""

    def __init__(self, length: int) -> None:
        self._window, self._edges = np.hanning(length + 1)[:-1], _edges(length)

    def __call__(self, piece: Array) -> Array:
        x, y = np.fft.rfft((piece - piece.mean(axis=1, keepdims=True)) * self._window)[:, : self._edges[-1]]
        return np.add.reduceat(np.real([x * x.conj(), y * y.conj(), x * y.conj()]), self._edges[:-1], axis=1).ravel()


def _edges(length: int) -> np.ndarray:
    return np.unique(np.exp(np.arange(math.log(3), math.log(length / 2), math.log(BAND_RATIO))).astype(int))


def _usable(edges_hz: Array, pair: Sequence[Result]) -> np.ndarray:
    """The bands that both fits took as thermal. Mains hum and a stage's tone are coherent without any crosstalk."""
    low_hz, high_hz = edges_hz[:-1], edges_hz[1:]
    used = high_hz < HIGHEST_CORNERS * max(result.values["corner_frequency"].value for result in pair)
    for result in pair:
        assert result.fit.band_hz is not None
        used &= (low_hz >= result.fit.band_hz[0]) & (high_hz <= result.fit.band_hz[1])
        for start_hz, stop_hz in result.fit.masked_hz:
            used &= (high_hz <= start_hz) | (low_hz >= stop_hz)
    return used


def _estimate(powers: Array, noise: Array, corners: Array) -> Estimate | None:
    """`noise` is that of a coherence of zero in each band, and `corners` its frequency over the corner frequency."""
    xx, yy, xy = powers
    coherence = xy / np.sqrt(xx * yy)
    # The two shares are told apart by how y's power changes beside x's, so noise in that would pass for knowledge.
    log_sizes = fit.fit_polynomial(1 / (1 + corners**2), np.log(yy / xx) / 2, 2, noiselvl=noise).model
    model = fit.Model(_coherence, "sizes", scale=False)
    for share in model.parameters.values():
        share.set(par0=0.0, lb=-LARGEST_SHARE, ub=LARGEST_SHARE)
    typical = abs(float(np.median(coherence)))
    noise = np.append(noise * max(1 - typical**2, 0.01), [USUAL_SHARE, USUAL_SHARE])
    sizes, ratio = np.exp(log_sizes - log_sizes.mean()), math.exp(log_sizes.mean())
    found = fit.fit(model, np.append(coherence, [0, 0]), sizes, noiselvl=noise, loss="huber")
    scales = np.diag([1 / ratio, ratio])
    shares = found.paramUncert.through(scales @ found.param, scales)
    return Estimate(shares, ratio, typical < HIGHEST_COHERENCE) if found.success else None


def _coherence(sizes: Array, y_in_x: float, x_in_y: float) -> Array:
    """What these shares give where y is `sizes` times x; and then the shares themselves, for their prior."""
    return np.append((y_in_x * sizes + x_in_y / sizes) / (1 + y_in_x * x_in_y), [y_in_x, x_in_y])
