"""Continuous, hardware-timed acquisition from an NI-DAQmx card."""

import math
import time
from contextlib import suppress

import numpy as np

from livekappa.drivers.nidaq import NidaqSettings
from livekappa.drivers.nidaq_link import OVERRUN, TIMEOUT, UNDERRUN, Link, errors
from livekappa.drivers.nidaq_stage import StageDrive
from livekappa.drivers.source import DeviceLost, Reading, Stream

BLOCK_S = 0.01
MOST_BLOCKS_PER_READ = 20  # when catching up
WAIT_S = 0.2
GIVE_UP_S = 3.0  # without a sample, after which the card is reopened
BUFFER_S = 10.0  # NI's default holds only 0.1 s at 1 MS/s
MAX_BUFFER_VALUES = 2**26  # the driver locks its buffer in memory
RAIL_FRACTION = 0.995  # a card's calibration puts its rails slightly off the nominal range
TERMINALS = {"differential": "DIFF", "rse": "RSE", "nrse": "NRSE", "pseudo_differential": "PSEUDO_DIFF"}


class NidaqSource:
    def __init__(self, settings: NidaqSettings) -> None:
        self._settings = settings
        self._link = Link(settings.grpc_address)
        self._stage: StageDrive | None = None
        self._has_worked = False

    def open(self) -> Stream:
        self.close()
        try:
            stream = self._start()
        except errors.Error as error:
            explained = self._link.explain(error, self._has_worked)
            self.close()
            raise explained from None
        except BaseException:
            self.close()
            raise
        self._has_worked = True
        return stream

    def read(self) -> Reading:
        try:
            return self._read_or_recover()
        except errors.Error as error:
            raise self._link.explain(error, has_worked=True) from None

    def close(self) -> None:
        stage, self._stage = self._stage, None
        try:
            if stage is not None:
                with suppress(errors.Error):  # a card that is gone cannot be told anything
                    stage.stop()
        finally:
            self._link.close()

    def _start(self) -> Stream:
        from nidaqmx.constants import AcquisitionType, TerminalConfiguration
        from nidaqmx.stream_readers import AnalogMultiChannelReader

        settings = self._settings
        self._task = task = self._link.task("input")
        output_task = self._link.task("output") if settings.drive else None
        terminal = TerminalConfiguration[TERMINALS[settings.terminal]]
        channels = [
            task.ai_channels.add_ai_voltage_chan(physical, "", terminal, -settings.range_v, settings.range_v)
            for physical in settings.inputs.values()
        ]
        task.timing.cfg_samp_clk_timing(settings.sample_rate_hz, sample_mode=AcquisitionType.CONTINUOUS)
        rate_hz = task.timing.samp_clk_rate
        low_v, high_v = max(channel.ai_min for channel in channels), min(channel.ai_max for channel in channels)

        self._block = math.ceil(rate_hz * BLOCK_S)
        self._timeout_s = WAIT_S + self._block / rate_hz
        self._scratch = np.empty(len(channels) * self._block * MOST_BLOCKS_PER_READ)
        buffered = min(BUFFER_S * rate_hz, MAX_BUFFER_VALUES / len(channels))
        task.in_stream.input_buf_size = 4096 * math.ceil(buffered / 4096)  # DMA and USB transfers need round sizes
        task.in_stream.auto_start = False  # or a read would silently restart a stopped task, hiding the gap
        self._reader = AnalogMultiChannelReader(task.in_stream)
        self._reader.verify_array_shape = False  # which would cost a call to the card at each read

        simulated = [device.name for device in task.devices if device.is_simulated]
        self._doubt = None
        if simulated:
            self._doubt = f"{simulated[0]} is one of NI's simulated devices, which measure nothing. Choose a real card."
        notes = [self._doubt] if self._doubt else []
        if not math.isclose(rate_hz, settings.sample_rate_hz):
            notes.append(f"the card samples at {rate_hz:.8g} Hz, in place of {settings.sample_rate_hz:.8g} Hz")
        if not math.isclose(high_v, settings.range_v):
            notes.append(f"the card's range is {low_v:g} to {high_v:g} V, in place of ±{settings.range_v:g} V")

        task.start()  # before the stage moves, in case the card is in use
        if settings.drive:
            self._stage = StageDrive(output_task, settings.drive)
            self._restart(with_stage=True)
            notes.append(self._stage.description)
        self._heard_at_s = time.monotonic()
        self._gap: str | None = None
        limits = (low_v * RAIL_FRACTION, high_v * RAIL_FRACTION)
        return Stream(rate_hz, tuple(settings.inputs), limits=limits, notes=tuple(notes))

    def _read_or_recover(self) -> Reading:
        channel_count = len(self._settings.inputs)
        try:
            if self._stage:
                self._stage.feed()
            count = min(max(self._task.in_stream.avail_samp_per_chan, self._block), self._block * MOST_BLOCKS_PER_READ)
            # A local card needs a contiguous array, which a slice of a wider one is not.
            samples = self._scratch[: channel_count * count].reshape(channel_count, count)
            self._reader.read_many_sample(samples, count, self._timeout_s)
        except errors.DaqError as error:
            self._recover(error)
            return Reading(np.empty((channel_count, 0)), doubt=self._doubt)
        gap, self._gap, self._heard_at_s = self._gap, None, time.monotonic()
        return Reading(samples, None if gap else 0, gap, self._doubt)

    def _recover(self, error: errors.DaqError) -> None:
        """Carry on after a failed read. Whatever it did deliver is dropped, so there is always a gap."""
        if error.error_code == TIMEOUT:
            self._gap = "the card stopped delivering samples for a while"
            if time.monotonic() - self._heard_at_s > GIVE_UP_S + self._timeout_s:
                raise DeviceLost(f"the card has delivered no samples for {GIVE_UP_S:g} s")
        elif error.error_code in OVERRUN:
            self._gap = "the card's buffer overran; if this recurs, lower sample_rate_hz or this computer's load"
            self._restart(with_stage=False)
        elif error.error_code in UNDERRUN and self._stage:
            self._gap = "the stage's drive ran out of samples and was restarted; this computer is too busy"
            self._restart(with_stage=True)
        else:
            raise error

    def _restart(self, with_stage: bool) -> None:
        if with_stage and self._stage:
            self._stage.start()
        # Stopping empties the input buffer, so no sample from the stage's ramp is ever delivered.
        with suppress(errors.DaqError):  # it repeats the error that ended the acquisition
            self._task.stop()
        self._task.start()
        self._heard_at_s = time.monotonic()
