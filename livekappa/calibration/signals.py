"""The part that each input of a stream plays: a probe's position, a piece of one, or the stage's."""

import copy
from collections.abc import Sequence

import msgspec

from livekappa.calibration import reasons
from livekappa.calibration.calibrator import Calibrator
from livekappa.calibration.channel_fitter import ChannelFitter
from livekappa.calibration.inputs import Stage
from livekappa.calibration.likelihood.shapes import MICROMETRE
from livekappa.calibration.methods.active import ActiveCalibrator
from livekappa.calibration.methods.cross_checks import Allan
from livekappa.calibration.methods.histogram import FEWEST_CLIPPED
from livekappa.calibration.methods.lock_in import LockIn
from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Result
from livekappa.calibration.setup import Setup
from livekappa.calibration.tracking.ledger import averaged_stretch
from livekappa.calibration.tracking.wiring import NO_CROSSTALK, RailWatch, Shares, Wiring
from livekappa.dsp.blocks import Block, History
from livekappa.dsp.spectrum import Spectrum
from livekappa.errors import InputError


class Signals:
    """`history` holds the signals `names`, of which those in `calibrated` get results. A QPD's x and y come first."""

    def __init__(
        self,
        setup: Setup,
        sample_rate_hz: float,
        inputs: Sequence[str],
        units: Sequence[str] | None,
        limits: tuple[float, float] | None,
        history: History,
    ) -> None:
        self.calibrated = setup.calibrated(inputs)
        self.history, self.names, self._units = history, tuple(inputs), units or ["V"] * len(inputs)
        self._rate_hz, self._limits, self._qpd, self._stage = sample_rate_hz, limits, setup.qpd, setup.stage
        self._wiring: Wiring | None = None
        self._made: tuple[str, ...] = ()  # the signals that are not simply an input
        watched: dict[tuple[str, ...], list[int]] = {}
        if setup.qpd:
            self.history = self._wiring = Wiring(setup.qpd, inputs, self._units, history)
            self.names, self._units = self._wiring.names, self._wiring.units
            if setup.qpd.divides or setup.qpd.remove_crosstalk:
                self._made = self.names[: 2 + setup.qpd.calibrate_sum]
                watched[self._made] = self._wiring.detector_rows
        self._axis = setup.stage and (setup.stage.axis or self.calibrated[0])
        if setup.stage and self._axis and setup.stage.channel in inputs:
            watched[self._axis,] = [inputs.index(setup.stage.channel)]
        self._rails = {names: RailWatch(rows, limits) for names, rows in watched.items()} if limits else {}
        self.check(setup)

    @property
    def crosstalk(self) -> Shares:
        """What is being taken out of x and y."""
        return self._wiring.crosstalk if self._wiring else NO_CROSSTALK

    def remove(self, crosstalk: Shares) -> None:
        assert self._wiring is not None
        self._wiring.crosstalk = crosstalk

    def with_crosstalk(self) -> History:
        """The history with nothing taken out of it. Ask before anything is."""
        return copy.copy(self.history)

    def row(self, name: str) -> int:
        return self.names.index(name)

    def push(self, block: Block) -> Block:
        """The signals of the next block of inputs."""
        for rails in self._rails.values():
            rails.push(block)
        return self._wiring.convert(block) if self._wiring else block

    def check(self, setup: Setup) -> None:
        """Refuses probes and fit settings that do not go with these signals."""
        if self._axis:
            probe, settings = setup.for_channel(self._axis)
            if not isinstance(probe, Trap) or probe.temperature_c is None:
                raise InputError(f"[stage] active calibration needs a trap with a temperature_c on {self._axis!r}")
            if settings.line_shape:
                raise InputError("[stage] active calibration needs the built-in shapes, and cannot use a line_shape")

    def fitter(self, name: str, setup: Setup) -> ChannelFitter:
        probe, settings = setup.for_channel(name)
        row = self.row(name)
        keywords = msgspec.structs.asdict(settings) | {"signal_unit": self._units[row], "channel": name}
        if self._stage and name == self._axis and isinstance(probe, Trap):
            metres, scale_error = _stage_scale(self._stage, self._units[stage_row := self.row(self._stage.channel)])
            lock_in = LockIn(self.history, (row, stage_row), self._rate_hz, metres, self._stage.frequency_hz)
            calibrator: Calibrator = ActiveCalibrator(probe, lock_in, scale_error, **keywords)
        else:
            calibrator = Calibrator(probe, **keywords)
        allan = Allan(self.history, row, self._rate_hz) if settings.allan else None
        return ChannelFitter(calibrator, None if name in self._made else self._limits, allan)

    def annotate(self, result: Result, spectrum: Spectrum) -> None:
        """Adds what only the inputs behind a signal can tell."""
        if self._qpd and self._qpd.divides and result.channel in self._made[:2]:
            result.notes.append("The signal is divided by the sum, so V stands for one unit of that ratio.")
        for names, rails in self._rails.items():
            start, stop = averaged_stretch(spectrum)
            if result.channel in names and stop > start and (count := rails.count(start, stop)) >= FEWEST_CLIPPED:
                result.reasons.append(reasons.clipping(min(count / (stop - start), 1.0)))


def _stage_scale(stage: Stage, unit: str) -> tuple[float, float]:
    """Metres per unit of the stage's signal, and the relative error of that."""
    if unit == "m" and stage.um_per_v is None:
        return 1.0, 0.0
    if unit != "V":
        raise InputError(
            f"[stage] {stage.channel!r} is in {unit}: it must be in volts with um_per_v, or a length without"
        )
    if stage.um_per_v is None:
        raise InputError(f"[stage] {stage.channel!r} is in volts, so give um_per_v, the scale of the stage's sensor")
    return stage.um_per_v * MICROMETRE, stage.sd_um_per_v / stage.um_per_v
