"""What `read` returns: samples or spectra, in SI units, with what the file says about them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from livekappa.dsp.blocks import ALL_CHANNELS, Block
from livekappa.errors import InputError
from livekappa.formats.columns import CHUNK_VALUES, Rows, Runs, chunks
from livekappa.physics.arrays import Array


@dataclass(kw_only=True, eq=False)
class Contents:
    """A file's signals. As a context manager it closes the file, which otherwise happens once it is out of use."""

    channels: tuple[str, ...]
    units: tuple[str, ...]  # "V", "m" or "N" for each channel
    settings: dict[str, Any] = field(default_factory=dict)  # the header's, as tables: "probe", "channels", …
    notes: list[str] = field(default_factory=list)  # what was decided, and what was passed over
    is_recording: bool = False  # made by the daemon, so that `settings` are those of its run
    path: Path = Path()
    handles: ExitStack = field(default_factory=ExitStack, repr=False)

    def close(self) -> None:
        self.handles.close()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@dataclass(kw_only=True, eq=False)
class Spectra(Contents):
    """One-sided power densities per hertz, shaped (channels, frequencies). A missing value is NaN."""

    frequency_hz: Array = field(repr=False)
    psd: Array = field(repr=False)
    averages: float | None = None
    sample_rate_hz: float | None = None


@dataclass(kw_only=True, eq=False)
class Samples(Contents):
    """Samples that stay on disk until they are asked for; a `dsp.blocks.History`."""

    sample_rate_hz: float
    limits: tuple[float, float] | None = None  # the values at which the input clips
    columns: Sequence[Rows] = field(repr=False)
    scales: Sequence[float] = field(repr=False)  # from the file's units to SI
    runs: Runs = field(repr=False)

    def __post_init__(self) -> None:
        if gaps := len(self.runs.first_rows) - 1:
            start, stop = self.span()
            missing = stop - start - (sum(self.runs.stop_rows) - sum(self.runs.first_rows))
            self.notes.append(f"{missing} sample(s) are missing, in {gaps} gap(s).")

    def span(self) -> tuple[int, int]:
        runs = self.runs
        return runs.first_samples[0], runs.first_samples[-1] + runs.stop_rows[-1] - runs.first_rows[-1]

    def blocks(self, start: int, stop: int, channels: slice = ALL_CHANNELS) -> Iterator[Block]:
        runs = self.runs
        size = max(CHUNK_VALUES // len(self.columns), 1)
        for run in range(max(bisect_right(runs.first_samples, start) - 1, 0), len(runs.first_samples)):
            if runs.first_samples[run] >= stop:
                return
            shift = runs.first_samples[run] - runs.first_rows[run]
            rows = max(runs.first_rows[run], start - shift), min(runs.stop_rows[run], stop - shift)
            for first, end in chunks(*rows, size):
                yield Block(first + shift, self._read(first, end, channels))

    def to_array(self) -> Array:
        """All samples, shaped (channels, n), with NaN in the gaps."""
        start, stop = self.span()
        samples = np.full((len(self.channels), stop - start), np.nan)
        for first, block in self.blocks(start, stop):
            samples[:, first - start : first - start + block.shape[1]] = block
        return samples

    def _read(self, first: int, end: int, channels: slice) -> Array:
        columns = self.columns[channels]
        block = np.empty((len(columns), end - first))
        with naming(self.path):
            for column, scale, samples in zip(columns, self.scales[channels], block, strict=True):
                np.multiply(column[first:end], scale, out=samples, dtype=np.float64)
        return block


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong in reading a file into one line that names it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path}: it does not fit in memory; NumPy, HDF5, TDMS and WAV files stream") from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: {(error.strerror or 'cannot be opened').lower()}") from None
    except Exception as error:  # the libraries raise anything, bare Exception included, on a damaged file
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: the file is damaged or truncated ({cause})") from error
