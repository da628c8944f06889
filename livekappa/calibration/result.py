"""A calibration's result: the same type offline, in the daemon and at a subscriber."""

import math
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
        - With `allan`: `allan_time_s`, `allan_deviation` and, for a trap, `allan_fit`, that of thermal motion alone.
        """
        return self.__dict__.setdefault("curves", {})

    def drop_non_finite(self) -> bool:
        """Removes each NaN and infinity, which JSON cannot carry, and says whether the values or the fit held one."""
        if not math.isfinite(self.seconds_to_target or 0):
            self.seconds_to_target = None
        fit = self.fit
        total = (fit.chi2_red or 0) + (fit.p_value or 0) + fit.model_error + fit.averages + (fit.resolution_hz or 0)
        # A sum is finite only if all its terms are.
        if math.isfinite(total + sum(self.factors.values()) + sum(map(_total, self.values.values()))):
            return False
        self.values = {name: value for name, value in self.values.items() if math.isfinite(_total(value))}
        self.factors = {name: factor for name, factor in self.factors.items() if math.isfinite(factor)}
        fields = msgspec.structs.asdict(fit).items()
        self.fit = Fit(
            **{name: value for name, value in fields if not isinstance(value, float) or math.isfinite(value)}
        )
        return True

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


def _total(value: Value) -> float:
    """`stderr_total` stands for the budget, of which it is made."""
    return value.value + value.stderr + value.ci95[0] + value.ci95[1] + value.stderr_total
