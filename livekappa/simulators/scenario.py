"""The settings of a simulated experiment. The bead, lever and fluid come from the probe."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from livekappa.errors import InputError, unknown
from livekappa.settings import MAX_CHANNELS, NonNegative, Positive, Settings, about
from livekappa.simulators.faults import AnyStep, parse_step

MAX_SCRIPT_STEPS = 1000
QUADRANTS = ("top_left", "top_right", "bottom_left", "bottom_right")

Hertz = Annotated[float, Meta(ge=1e-3, le=1e9)]
Magnitude = Annotated[float, Meta(ge=1e-9, le=1e9)]


class Scenario(Settings, frozen=True, kw_only=True):
    """The true values behind a simulated signal, the detector that sees it, and what happens when."""

    sample_rate_hz: Annotated[float, Meta(ge=1, le=1e9), about("Samples a second on each channel")] = 100_000.0
    channels: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(min_length=1, max_length=MAX_CHANNELS),
        about("A name for each independent axis of motion"),
    ] = ("x",)
    seed: Annotated[int, Meta(ge=0), about("The same seed gives the same samples")] = 0

    stiffness_pn_per_nm: Annotated[Magnitude | None, about("True stiffness of a trap (default: from corner_hz)")] = None
    corner_hz: Annotated[Hertz | None, about("True corner frequency (default: 500, or 1/50 of a slow rate)")] = None
    stiffness_n_per_m: Annotated[Magnitude | None, about("True stiffness of a lever (default: Sader's, or 0.1)")] = None
    resonance_hz: Annotated[Hertz | None, about("True resonance of a lever's first mode")] = None
    quality_factor: Annotated[Annotated[float, Meta(ge=0.01, le=1e7)] | None, about("True Q of the first mode")] = None
    modes: Annotated[int, Meta(ge=1, le=3), about("Number of a lever's modes (at least up to the probe's)")] = 1
    liquid_line_shape: Annotated[bool, about("Give a lever in water its hydrodynamic line shape")] = True
    sensitivity_nm_per_v: Annotated[Magnitude | None, about("True sensitivity (default: the probe's, or typical)")] = (
        None
    )

    diode_hz: Annotated[Hertz | None, about("Cut-off of the photodiode's slow response (default: none)")] = None
    diode_prompt_fraction: Annotated[float, Meta(ge=0, le=1), about("Share of the diode's response that is fast")] = 0.3
    lowpass_hz: Annotated[Hertz | None, about("Cut-off of a Butterworth filter ahead of the sampling")] = None
    lowpass_order: Annotated[int, Meta(ge=1, le=8), about("Order of that filter")] = 1
    anti_alias: Annotated[
        Literal["none", "ideal", "cliff"], about("Anti-alias filter; a cliff falls steeply from 0.4 of the rate")
    ] = "none"
    floor_v2_per_hz: Annotated[NonNegative, about("White noise of the detector")] = 0.0
    offset_v: Annotated[float, about("Constant added to each axis")] = 0.0
    adc_step_v: Annotated[Magnitude | None, about("Voltage of one step of the converter")] = None
    range_v: Annotated[Positive | None, about("The converter clips at plus and minus this")] = None

    crosstalk: Annotated[tuple[float, float] | None, about("Share of y that is seen in x, and of x in y")] = None
    qpd: Annotated[
        Literal["position", "sum", "quadrants"], about("Outputs: the axes, with a sum to divide by, or four quadrants")
    ] = "position"
    stage_amplitude_um: Annotated[
        NonNegative | None, about("Amplitude of a stage that moves along the first axis; adds the channel 'stage'")
    ] = None
    stage_frequency_hz: Annotated[Hertz, about("Frequency of the stage")] = 37.0
    stage_um_per_v: Annotated[Magnitude, about("Scale of the stage's position sensor")] = 1.0

    script: Annotated[tuple[AnyStep, ...], about("Faults and changes over time, as [[source.script]] tables")] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.script, list | tuple) or len(self.script) > MAX_SCRIPT_STEPS:
            raise InputError(f"script: expected at most {MAX_SCRIPT_STEPS} tables, each headed [[source.script]]")
        msgspec.structs.force_setattr(self, "script", tuple(map(parse_step, self.script)))
        super().__post_init__()
        if self.stiffness_pn_per_nm and self.corner_hz:
            raise InputError("give stiffness_pn_per_nm or corner_hz, not both: each follows from the other")
        if len(self.channels) < 2 and (self.crosstalk or self.qpd != "position"):
            raise InputError('crosstalk and qpd need two axes, as in channels = ["x", "y"]')
        for names in (self.channels, self.outputs()):
            if len(set(names)) < len(names):
                raise InputError(f"each channel needs a name of its own, but they are {list(names)}")
        for step in self.script:
            for name in step.channels or ():
                if name not in self.channels:
                    raise unknown("channel in the script", name, self.channels)

    def outputs(self) -> tuple[str, ...]:
        """The names of the signals that come out, in order."""
        axes = self.channels
        detector = {"position": axes, "sum": (*axes, "sum"), "quadrants": (*QUADRANTS, *axes[2:])}[self.qpd]
        return detector if self.stage_amplitude_um is None else (*detector, "stage")
