"""Welch's averaged periodogram of a stream."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from livekappa.dsp.averages import Average, Averaging
from livekappa.dsp.blocks import real_array
from livekappa.dsp.periodograms import Segmenter, finite_runs
from livekappa.dsp.spectrum import Spectrum
from livekappa.errors import InputError
from livekappa.settings import MAX_CHANNELS, Positive, SampleRate, SegmentLength, checked


class Welch:
    """Hann window, half overlap, each segment's mean removed: `scipy.signal.welch`, a block at a time.

    `averaging` is "all"; "sliding", over the last `averaging_s`; or "exponential", which weighs segments equally for
    `averaging_s` and then forgets with that time constant. How the stream is cut into blocks changes nothing.
    """

    def __init__(
        self,
        sample_rate_hz: float,
        segment_length: int = 8192,
        averaging: Averaging = "all",
        averaging_s: float | None = None,
    ) -> None:
        self.sample_rate_hz: float = checked("sample_rate_hz", sample_rate_hz, SampleRate)
        self.segment_length: int = checked("segment_length", segment_length, SegmentLength)
        self.averaging: Averaging = checked("averaging", averaging, Averaging)
        self.averaging_s: float | None = checked("averaging_s", averaging_s, Positive | None)
        if (averaging == "all") != (averaging_s is None):
            raise InputError("averaging_s is needed for sliding and exponential averaging, and only for those")
        self.reset()

    def reset(self) -> None:
        """Forgets everything."""
        self.lost_samples = 0
        self._next_sample = 0
        self._channel_shape: tuple[int, ...] | None = None
        self._channels = [self._new_channel()]

    def update(self, block: ArrayLike, first_sample: int | None = None) -> None:
        """Takes samples shaped (n,) or (channels, n). NaN in any channel is a gap, as is a jump in `first_sample`."""
        samples = real_array("the block", block)
        self._check_shape(samples.shape)
        first_sample = self._next_sample if first_sample is None else first_sample
        self.lost_samples += max(first_sample - self._next_sample, 0) + samples.shape[-1]
        self._next_sample = first_sample + samples.shape[-1]
        for start, stop in finite_runs(samples):
            self.lost_samples -= stop - start
            for row, (segmenter, average) in zip(np.atleast_2d(samples), self._channels, strict=False):
                for batch in segmenter.batches(first_sample + start, row[start:stop]):
                    average.add(batch)

    def spectrum(self) -> Spectrum:
        """The average so far, which later updates leave as it is."""
        spectra = [average.spectrum() for _, average in self._channels]
        if not self._channel_shape:
            return spectra[0]
        return replace(spectra[0], psd=np.array([spectrum.psd for spectrum in spectra]))

    def _new_channel(self) -> tuple[Segmenter, Average]:
        segmenter = Segmenter(self.sample_rate_hz, self.segment_length)
        return segmenter, Average(segmenter, self.sample_rate_hz, self.averaging, self.averaging_s)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) not in (1, 2) or (len(shape) == 2 and not 1 <= shape[0] <= MAX_CHANNELS):
            raise InputError(
                f"a block is shaped (n,) or (channels, n), with at most {MAX_CHANNELS} channels, not {shape}"
            )
        if not shape[-1]:
            return
        channels = shape[0] if len(shape) == 2 else 1
        if self._channel_shape is None:
            self._channel_shape = shape[:-1]
            self._channels += [self._new_channel() for _ in range(channels - 1)]
        elif channels != len(self._channels):
            raise InputError(f"this block has {channels} channel(s), but the earlier ones had {len(self._channels)}")
