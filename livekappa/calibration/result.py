"""A calibration's result: the same type offline, in the daemon and at a subscriber."""

from typing import TYPE_CHECKING, Any, Literal

import msgspec

from livekappa.calibration.probes import Probe
from livekappa.calibration.setup import FitSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from livekappa.physics.arrays import Array

Verdict = Literal["good", "doubtful", "invalid", "settling"]


class Value(msgspec.Struct, frozen=True):
    """A measured value in SI units. `stderr` and `ci95` are statistical; `stderr_total` adds the inputs' errors."""

    value: float
    stderr: float
    ci95: tuple[float, float]
    stderr_total: float
    unit: str
    budget: dict[str, float] = {}  # standard errors by origin ("fit", "diameter", …), whose squares sum to the total's


class Reason(msgspec.Struct, frozen=True):
    """Why a verdict is not `good`, and what to do about it."""

    code: str
    message: str


class Fit(msgspec.Struct, frozen=True, kw_only=True):
    """How well the model fits, and each choice that was made. What does not apply is None."""

    chi2_red: float | None = None
    p_value: float | None = None
    band_hz: tuple[float, float] | None = None
    masked_hz: tuple[tuple[float, float], ...] = ()
    model_error: float = 0.0  # relative misfit per bin beyond the noise, by which the error bars are widened
    bins: int = 0
    averages: float = 0.0
    resolution_hz: float | None = None
    segment_length: int | None = None
    dropped_segments: int = 0  # left out as glitches


class Result(msgspec.Struct, kw_only=True, dict=True):
    """One channel's calibration."""

    schema: int = 1
    channel: str = "signal"
    file: str | None = None
    verdict: Verdict
    reasons: list[Reason] = []
    model: str = ""
    values: dict[str, Value] = {}
    fit: Fit = Fit()
    method: str | None = None  # how the stiffness follows from the fit
    factors: dict[str, float] = {}  # every correction factor that the method applied
    notes: list[str] = []  # choices and omissions that cast no doubt on the values
    seconds_to_target: float | None = None  # until `settings.target_precision`; 0 once there, None if out of reach
    probe: Probe
    settings: FitSettings
    signal_unit: str = "V"  # "V", "m" or "N"
    sample_rate_hz: float | None = None
    first_sample: int | None = None
    last_sample: int | None = None
    run: str | None = None
    seq: int | None = None
    acquired_at: float | None = None
    frozen: bool = False

    @property
    def curves(self) -> "dict[str, Array]":
        """Arrays to draw, in SI units. They travel on the `spectrum/` topic, and are no part of the JSON.

        - `frequency_hz`, `psd`: the whole spectrum, binned. `fit`: the model, NaN outside the band. `residuals`: in
          standard deviations, NaN in every bin that was not fitted.
        - From samples only: `histogram_position`, `histogram_counts` and `histogram_fit` (its Gaussian), and `trace`,
          some recent samples, taken at the same instants on every channel.
        """
        return self.__dict__.setdefault("curves", {})

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON types."""
        return msgspec.json.decode(msgspec.json.encode(self))

    def plot(self) -> "Figure":
        """One page for a lab notebook."""
        from livekappa.calibration.report import draw_page

        return draw_page(self)

    def __str__(self) -> str:
        from livekappa.calibration.display import summary

        return summary(self)

    def _repr_html_(self) -> str:
        from livekappa.calibration.display import summary_html

        return summary_html(self)
