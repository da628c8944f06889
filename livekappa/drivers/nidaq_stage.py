"""Moves the stage with a sine, for active calibration.

The sine is written a second ahead, in whole periods, and the card is forbidden to repeat it. So if this program hangs
or is killed, the output ends by itself at a zero crossing, instead of shaking the stage for ever. The output needs no
trigger from the input, because the stage's real motion is measured on an input.
"""

import math
import time
from contextlib import suppress
from typing import Any

import numpy as np

from livekappa.drivers.nidaq import DriveSettings
from livekappa.drivers.nidaq_link import UNDERRUN, errors
from livekappa.drivers.source import DeviceLost
from livekappa.errors import InputError
from livekappa.physics.arrays import Array

RATE_HZ = 20_000.0  # makes a second of output longer than the cards' own memories, typically 8191 samples
LEAST_POINTS_PER_PERIOD = 16
AHEAD_S = 1.0
FEED_EVERY_S = 0.1
RAMP_S = 0.4
SETTLE_S = 0.1  # after the ramp, for the stage and bead
POLL_S = 0.02
GIVE_UP_S = 3.0  # beyond the time that the output should take


class StageDrive:
    def __init__(self, task: Any, settings: DriveSettings) -> None:
        from nidaqmx.constants import AcquisitionType, RegenerationMode
        from nidaqmx.stream_writers import AnalogSingleChannelWriter

        self._task, self._settings = task, settings
        # Given the limit as the channel's range, NI-DAQmx itself refuses any sample beyond it.
        task.ao_channels.add_ao_voltage_chan(settings.output, min_val=-settings.limit_v, max_val=settings.limit_v)
        points = int(min(RATE_HZ, task.devices[0].ao_max_rate) / settings.frequency_hz)
        if points < LEAST_POINTS_PER_PERIOD:
            raise InputError(f"drive: frequency_hz = {settings.frequency_hz:g} is too high for {settings.output}")
        task.timing.cfg_samp_clk_timing(points * settings.frequency_hz, sample_mode=AcquisitionType.CONTINUOUS)
        self._rate_hz = task.timing.samp_clk_rate
        self._period = settings.amplitude_v * np.sin(2 * np.pi * np.arange(points) / points)
        ramp = self._periods(RAMP_S * self._rate_hz)
        rise = np.sin(np.pi / 2 * np.arange(len(ramp)) / len(ramp)) ** 2
        self._ramp_up, self._ramp_down = ramp * rise, ramp * (1 - rise)
        self._ahead = math.ceil(AHEAD_S * self._rate_hz)
        task.out_stream.regen_mode = RegenerationMode.DONT_ALLOW_REGENERATION
        task.out_stream.output_buf_size = 4096 * math.ceil(2 * (self._ahead + len(ramp) + points) / 4096)
        self._writer = AnalogSingleChannelWriter(task.out_stream, auto_start=False)
        self._writer.verify_array_shape = False
        self._written = 0
        self._fed_at_s = 0.0
        self._has_moved = False

    @property
    def description(self) -> str:
        frequency_hz = self._rate_hz / len(self._period)
        return f"driving {self._settings.output} at {frequency_hz:.7g} Hz and ±{self._settings.amplitude_v:g} V"

    def start(self) -> None:
        """Ramp up from rest, and return once the motion is steady."""
        self._begin(np.concatenate([self._ramp_up, self._periods(self._ahead)]))
        self._wait_for(len(self._ramp_up) + round(SETTLE_S * self._rate_hz), feeding=True)

    def feed(self) -> None:
        """Keep the card supplied. Cheap enough to call at every read."""
        if time.monotonic() - self._fed_at_s >= FEED_EVERY_S:
            self._fed_at_s = time.monotonic()
            shortfall = self._ahead - (self._written - self._generated())
            if shortfall > 0:
                self._write(self._periods(shortfall))

    def stop(self) -> None:
        """Ramp down and wait for it: an output keeps its last voltage once its task is cleared."""
        if not self._has_moved:
            return
        rest = np.zeros(self._ahead)
        with suppress(DeviceLost):
            try:
                self._write(np.concatenate([self._ramp_down, rest]))
                self._wait_for(self._written - len(rest) + 1)
            except errors.DaqError as error:
                if error.error_code not in UNDERRUN:
                    raise
                self._begin(rest)  # the card may have halted in mid-period
                self._wait_for(1)

    def _begin(self, volts: Array) -> None:
        if self._has_moved:
            with suppress(errors.DaqError):  # it repeats the error that halted the output
                self._task.stop()
        self._written = 0
        self._write(volts)
        self._task.start()
        self._has_moved = True

    def _periods(self, samples: float) -> Array:
        return np.tile(self._period, math.ceil(samples / len(self._period)))

    def _write(self, volts: Array) -> None:
        self._written += self._writer.write_many_sample(volts, timeout=AHEAD_S)

    def _generated(self) -> int:
        return int(self._task.out_stream.total_samp_per_chan_generated)

    def _wait_for(self, sample: int, feeding: bool = False) -> None:
        deadline_s = time.monotonic() + (sample - self._generated()) / self._rate_hz + GIVE_UP_S
        while self._generated() < sample:
            if time.monotonic() > deadline_s:
                raise DeviceLost(f"{self._settings.output} has stopped generating")
            if feeding:
                self.feed()
            time.sleep(POLL_S)
