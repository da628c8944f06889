"""Welch's averaged periodogram of a stream."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from livekappa.dsp.averages import Average, Averaging
from livekappa.dsp.blocks import real_array
from livekappa.dsp.periodograms import Segmenter, finite_runs
from livekappa.dsp.spectrum import Spectrum
from livekappa.errors import InputError
from livekappa.physics.arrays import Array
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

    @property
    def lost_samples(self) -> int:
        """How many samples were NaN or skipped."""
        self._flush()
        return self._lost

    def reset(self) -> None:
        """Forgets everything."""
        self._lost = self._next_sample = self._waiting = 0
        self._channel_shape: tuple[int, ...] | None = None
        self._channels = [self._new_channel()]
        # Short blocks wait here until they fill a batch of segments, which is several times faster than one by one.
        self._pending = np.empty((1, self._channels[0][0].batch_samples))

    def update(self, block: ArrayLike, first_sample: int | None = None) -> None:
        """Takes samples shaped (n,) or (channels, n). NaN in any channel is a gap, as is a jump in `first_sample`."""
        samples = real_array("the block", block)
        if samples.shape[:-1] != self._channel_shape or not samples.ndim:
            self._check_shape(samples.shape)
        if first_sample is not None and first_sample != self._next_sample:
            self._flush()
            self._lost += max(first_sample - self._next_sample, 0)
            self._next_sample = first_sample
        capacity = self._pending.shape[1]
        while count := samples.shape[-1]:
            if count >= capacity and not self._waiting:
                count = capacity  # a piece at a time, so that it is still in the cache once checked for NaN
                self._average(self._next_sample, np.atleast_2d(samples)[:, :count])
            else:
                count = min(count, capacity - self._waiting)
                self._pending[:, self._waiting : self._waiting + count] = samples[..., :count]
                self._waiting += count
            self._next_sample += count
            samples = samples[..., count:]
            if self._waiting == capacity:
                self._flush()

    def spectrum(self) -> Spectrum:
        """The average so far, which later updates leave as it is."""
        self._flush()
        spectra = [average.spectrum() for _, average in self._channels]
        if not self._channel_shape:
            return spectra[0]
        return replace(spectra[0], psd=np.array([spectrum.psd for spectrum in spectra]))

    def _flush(self) -> None:
        if waiting := self._waiting:
            self._waiting = 0
            self._average(self._next_sample - waiting, self._pending[:, :waiting])

    def _average(self, first_sample: int, samples: Array) -> None:
        self._lost += samples.shape[1]
        for start, stop in finite_runs(samples):
            self._lost -= stop - start
            for row, (segmenter, average) in zip(samples, self._channels, strict=True):
                for batch in segmenter.batches(first_sample + start, row[start:stop]):
                    average.add(batch)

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
            self._pending = np.empty((channels, self._pending.shape[1]))
        elif channels != len(self._channels):
            raise InputError(f"this block has {channels} channel(s), but the earlier ones had {len(self._channels)}")
