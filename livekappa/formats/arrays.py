"""Named arrays, as NumPy, MATLAB and HDF5 files hold them, sorted into columns and facts."""

from functools import partial
from typing import Any

import numpy as np

from livekappa.formats.columns import MAX_COLUMNS, MIN_ROWS, Column, Facts, Lazy, Rows, interleaved


def columns_of(array: Any, name: str = "", group: str = "", facts: Facts | None = None) -> list[Column]:
    """The columns of anything with a shape, a type and slices. Samples run along the longer axis."""
    shape, dtype, facts = array.shape, array.dtype, facts or {}
    parts: list[tuple[str, Rows]] = []
    if not shape or len(shape) > 2 or max(shape) < MIN_ROWS or (len(shape) == 2 and min(shape) > MAX_COLUMNS):
        return []
    if dtype.names and len(shape) == 1:
        fields = [field for field in dtype.names if _is_real(dtype[field])]
        labels = [name if name and field == "Value" else field for field in fields]
        parts = list(zip(labels, interleaved(array.__getitem__, shape[0], fields), strict=True))
        group = f"{group}/{name}".strip("/")
    elif dtype.kind in "mM" and len(shape) == 1:
        return [Column(name or "time", seconds(array[:]), "s", group)]
    elif not _is_real(dtype):
        return []
    elif len(shape) == 1:
        parts = [(name, array)]
    else:
        count = min(shape)
        if shape[0] >= shape[1]:
            lines = interleaved(array.__getitem__, shape[0], [np.s_[:, i] for i in range(count)])
        else:
            lines = [Lazy(shape[1], partial(lambda i, rows: array[i, rows], i)) for i in range(count)]
        numbered = [f"{name} {number}" if name and count > 1 else name for number in range(1, count + 1)]
        labels = _listed(facts, count, "columns", "channels", "names", "labels") or numbered
        parts = list(zip(labels, lines, strict=True))
    units = _listed(facts, len(parts), "units") or [""] * len(parts)
    return [Column(label, values, unit, group, facts) for (label, values), unit in zip(parts, units, strict=True)]


def seconds(stamps: Any) -> Any:
    """Dates or durations as seconds since the first."""
    return (stamps - stamps[0]) / np.timedelta64(1, "s")


def fact_of(value: Any) -> Any:
    """A stored value as a number, text or list of texts, or None if it is anything else."""
    values = np.asarray(value)
    if values.size > MAX_COLUMNS or values.dtype.kind not in "iufSUO":
        return None
    items = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in values.ravel().tolist()]
    if len(items) == 1 and isinstance(items[0], str | int | float):
        # Single precision turns 4.4 into 4.400000095.
        return float(str(values.ravel()[0])) if values.dtype == np.float32 else items[0]
    return items if items and all(isinstance(item, str) for item in items) else None


def _listed(facts: Facts, count: int, *keys: str) -> list[str] | None:
    """A fact that has one text for each of `count` columns."""
    lists = (value for key, value in facts.items() if key.lower() in keys and isinstance(value, list))
    return next((value for value in lists if len(value) == count), None)


def _is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iuf"
