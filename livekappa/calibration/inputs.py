"""The `[qpd]` and `[stage]` tables: inputs that are more than a probe's position."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from msgspec import Meta

from livekappa.errors import InputError, unknown
from livekappa.settings import NonNegative, Positive, Settings, about, checked


class _Table(Settings, frozen=True, kw_only=True):
    @classmethod
    def among(cls, tables: Mapping[str, Any]) -> Self | None:
        """This table, if it is there. Even an empty one switches its feature on."""
        name = cls.__name__.lower()
        if tables.get(name) is None:
            return None
        try:
            return cls.parse(checked(name, tables[name], dict[str, Any]))
        except InputError as error:
            raise InputError(f"[{name}] {error}") from None

    def _require(self, key: str, name: str, signals: Sequence[str]) -> None:
        if name not in signals:
            raise InputError(f"[{type(self).__name__.lower()}] {key}: {unknown('channel', name, signals)}")


class Qpd(_Table, frozen=True, kw_only=True):
    """A quadrant photodiode, wired as x and y, as those with a sum to divide by, or as its four quadrants."""

    x: Annotated[str, about("The x input; with quadrants, the name to give to x")] = "x"
    y: Annotated[str, about("The y input; with quadrants, the name to give to y")] = "y"
    sum: Annotated[str | None, about("The input to divide x and y by")] = None
    quadrants: Annotated[
        tuple[str, str, str, str] | None, about("The inputs top left, top right, bottom left and bottom right")
    ] = None
    calibrate_sum: Annotated[bool, about("Give the sum a result of its own, as for axial motion")] = False
    remove_crosstalk: Annotated[bool, about("Take the measured crosstalk out of x and y")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sum and self.quadrants:
            raise InputError("give sum or quadrants, not both: the quadrants make their own sum")
        if self.calibrate_sum and not self.divides:
            raise InputError("calibrate_sum needs sum or quadrants")
        if self.x == self.y or len(set(self.inputs)) < len(self.inputs):
            raise InputError("each of x, y, sum and the quadrants needs a channel of its own")

    @property
    def divides(self) -> bool:
        return bool(self.sum or self.quadrants)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.quadrants or (self.x, self.y, *([self.sum] if self.sum else []))

    def outputs(self, inputs: Sequence[str]) -> tuple[str, ...]:
        """x, y, the sum if it is wanted, and then the inputs that are not the detector's."""
        for key, name in zip(["quadrants"] * 4 if self.quadrants else ["x", "y", "sum"], self.inputs, strict=False):
            self._require(key, name, inputs)
        own = (self.x, self.y, *([self.sum or "sum"] if self.calibrate_sum else []))
        others = tuple(name for name in inputs if name not in self.inputs)
        if taken := set(own) & set(others):
            raise InputError(f"[qpd] the quadrants make the channel {min(taken)!r}, but an input has that name already")
        return own + others


class Stage(_Table, frozen=True, kw_only=True):
    """A stage that moves as a sine, and whose position is one of the inputs."""

    channel: Annotated[str, about("The input from the stage's position sensor")] = "stage"
    um_per_v: Annotated[Positive | None, about("Scale of that sensor; needed unless it is in units of length")] = None
    sd_um_per_v: Annotated[NonNegative, about("Standard uncertainty of that scale")] = 0.0
    axis: Annotated[str | None, about("The channel along which the stage moves (default: the first)")] = None
    frequency_hz: Annotated[
        Annotated[float, Meta(ge=0.1)] | None, about("The stage's frequency, roughly; needed only below 8 Hz")
    ] = None

    def others(self, signals: Sequence[str]) -> tuple[str, ...]:
        """The signals that are not the stage's."""
        self._require("channel", self.channel, signals)
        if not (others := tuple(name for name in signals if name != self.channel)):
            raise InputError(f"[stage] {self.channel!r} is the only channel: the bead's signal is needed too")
        self._require("axis", self.axis or others[0], others)
        return others


INPUT_TABLES = {"qpd": Qpd, "stage": Stage}
