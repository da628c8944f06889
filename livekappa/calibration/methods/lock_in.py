"""How far a bead's signal swings for each metre that the stage does.

The frequency is found on the stage's own input, so it need not be known, or be a simple fraction of the sample rate.
"""

import math
from statistics import median
from typing import NamedTuple

import numpy as np

from livekappa.calibration.tracking.ledger import Ledger, piece_length
from livekappa.dsp.blocks import History
from livekappa.physics.arrays import Array

PIECE_S, PIECE_PERIODS, FEWEST_PERIODS = 0.5, 4, 3
MOST_POINTS = 2**12  # faster signals are averaged down, both alike, which leaves room for a stage at 2 kHz
LEAST_AMPLITUDE_M = 5e-9  # a resting stage's sensor hums, but less than this
LEAST_PROMINENCE = 30.0  # in amplitude, over the frequencies just above
SAME_FREQUENCY = 0.01
FEWEST_FOR_SCATTER = 8


class Tone(NamedTuple):
    frequency_hz: float
    amplitude_m: float  # the stage's
    response: float  # signal per metre of the stage's motion
    seconds: float
    scatter: float  # the response's relative error as the pieces show it; 0 if they are too few


class LockIn:
    """`rows` are the bead's and the stage's. `frequency_hz`, if given, is where to look."""

    def __init__(
        self,
        history: History,
        rows: tuple[int, int],
        sample_rate_hz: float,
        metres_per_unit: float,
        frequency_hz: float | None,
    ) -> None:
        length = piece_length(max(PIECE_S, PIECE_PERIODS / (frequency_hz or math.inf)), sample_rate_hz)
        self._ledger = Ledger(history, rows, length, self._measure)
        self._piece_s, self._metres_per_unit = length / sample_rate_hz, metres_per_unit
        self._points = min(length, MOST_POINTS)
        self._boxcar = np.full(length // self._points, self._points / length)
        self._window = np.hanning(self._points + 1)[:-1]
        periods = np.arange(self._points // 2 + 1)
        self._searched = (periods >= FEWEST_PERIODS) & (periods < len(periods) - 4)
        if frequency_hz:
            self._searched &= np.abs(periods - frequency_hz * self._piece_s) < 1 + frequency_hz * self._piece_s / 5

    def tone(self, start: int, stop: int) -> Tone | None:
        """Over the pieces of a stretch in which the stage moved at its latest frequency, if there are any."""
        _, table = self._ledger.between(start, stop)
        if not len(table) or not len(table := table[table[:, 1] >= LEAST_AMPLITUDE_M]):
            return None
        latest_hz = np.median(table[-3:, 0]) if len(table) >= 3 else table[-1, 0]
        frequency_hz, amplitude_m, real, imag = table[np.abs(table[:, 0] / latest_hz - 1) < SAME_FREQUENCY].T
        weights = amplitude_m**2 / (amplitude_m @ amplitude_m)
        responses = real + 1j * imag
        if not (mean := weights @ responses):
            return None
        scatter = 0.0
        if len(weights) >= FEWEST_FOR_SCATTER:
            scatter = math.sqrt(weights @ np.abs(responses / mean - 1) ** 2 / (2 * len(weights) - 2))
        rms_m = math.sqrt(np.mean(amplitude_m**2))
        return Tone(float(weights @ frequency_hz), rms_m, float(abs(mean)), len(weights) * self._piece_s, scatter)

    def _measure(self, piece: Array) -> Array:
        """The frequency, the stage's amplitude, and the two parts of the response; zeros if the stage is at rest."""
        signals = piece.reshape(2, self._points, -1) @ self._boxcar
        signals -= signals.mean(axis=1, keepdims=True)
        heights = np.abs(np.fft.rfft(signals[1] * self._window))
        peak = int((heights * self._searched).argmax())
        if not (
            peak
            and heights[peak] > max(heights[peak - 1], LEAST_PROMINENCE * median(heights[peak + 3 :][:30].tolist()))
        ):
            return np.zeros(4)
        below, top, above = heights[peak - 1 : peak + 2]
        periods = peak + 2 * (above - below) / (below + 2 * top + above)  # exact for a Hann window
        time = np.arange(self._points) / self._points - 0.5
        # Least squares, unlike a Fourier bin, loses nothing to a window or to a part of a period, and ignores drift.
        basis = np.array(
            [np.cos(math.tau * periods * time), np.sin(math.tau * periods * time), time, np.ones_like(time)]
        )
        cosines, sines, *_ = np.linalg.solve(basis @ basis.T, basis @ signals.T)
        bead, stage = (cosines + 1j * sines) * [1, self._metres_per_unit]
        return np.array([periods / self._piece_s, abs(stage), (bead / stage).real, (bead / stage).imag])
