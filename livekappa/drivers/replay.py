"""A file played back as if it were an instrument."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from livekappa.drivers.pacing import Pacer
from livekappa.drivers.source import Reading, Stream
from livekappa.errors import InputError
from livekappa.formats.settings import Content, SignalUnit, TimeUnit
from livekappa.settings import NonNegative, SampleRate, Settings, about

if TYPE_CHECKING:
    from livekappa.formats.contents import Samples

_BLOCK_S = 0.02  # of the clock's time in each paced reading
_BLOCK_VALUES = 2**17  # the most in any reading, over all channels


class ReplaySettings(Settings, frozen=True, kw_only=True):
    """Plays back any file of samples that `livekappa analyze` reads."""

    path: Annotated[str, about("The file of samples")]
    sample_rate_hz: Annotated[SampleRate | None, about("Sample rate (default: from the file)")] = None
    channels: Annotated[
        tuple[str, ...], about("Columns to play (default: all), or names for those of a file that has none")
    ] = ()
    signal_unit: SignalUnit = None
    time_unit: TimeUnit = None
    content: Content = None
    speed: Annotated[NonNegative, about("1 is real time; 0 is as fast as the samples can be analysed")] = 1.0

    def source(self) -> "Replay":
        return Replay(self)

    def samples(self) -> "Samples":
        """The file, opened."""
        from livekappa.formats.contents import Spectra
        from livekappa.formats.readers import read

        stated = {key: getattr(self, key) for key in ("sample_rate_hz", "signal_unit", "time_unit", "content")}
        try:
            contents = read(self.path, self.channels, **stated)
        except InputError as error:
            raise InputError(_with_keys(str(error))) from None
        if isinstance(contents, Spectra):
            raise InputError(f"{self.path} holds a spectrum, which cannot be replayed; use `livekappa analyze`")
        return contents


class Replay:
    """A `Source` that ends with its file. Gaps are reported as lost samples, but not waited out."""

    def __init__(self, settings: ReplaySettings) -> None:
        self._settings = settings
        self._samples: Samples | None = None
        self._readings: Iterator[Reading] = iter(())

    def open(self) -> Stream:
        self.close()
        settings = self._settings
        samples = settings.samples()
        self._samples = samples
        self._readings = _play(samples, settings.speed)
        return Stream(
            samples.sample_rate_hz,
            samples.channels,
            samples.units,
            samples.limits,
            can_wait=settings.speed == 0,
            notes=tuple(map(_with_keys, samples.notes)),
        )

    def read(self) -> Reading | None:
        return next(self._readings, None)

    def close(self) -> None:
        if self._samples is not None:
            self._samples.close()
        self._samples, self._readings = None, iter(())


def _with_keys(message: str) -> str:
    """A reader's advice, with this table's keys in place of the options of `analyze`."""
    for key in ReplaySettings.__struct_fields__:
        message = message.replace("--" + key.replace("_", "-"), key)
    return message.replace("--column", "channels")


def _play(samples: "Samples", speed: float) -> Iterator[Reading]:
    size = _BLOCK_VALUES // len(samples.channels)
    if speed:
        size = max(1, round(min(size, samples.sample_rate_hz * speed * _BLOCK_S)))
    pacer = Pacer(samples.sample_rate_hz, speed)
    expected, stop = samples.span()
    played = 0
    for first_sample, block in samples.blocks(expected, stop):
        for offset in range(0, block.shape[1], size):
            piece = block[:, offset : offset + size]
            lost = first_sample + offset - expected
            expected += lost + piece.shape[1]
            played += piece.shape[1]
            while not pacer.wait_for(played):
                yield Reading(piece[:, :0])
            yield Reading(piece, lost, "a gap in the file" if lost else None)
