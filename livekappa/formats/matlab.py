"""MATLAB files before v7.3, which hold at most 2 GB a variable and are read whole."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from livekappa.formats.arrays import columns_of, fact_of
from livekappa.formats.columns import MIN_ROWS, Facts, Sheet

_MAX_NESTING = 8


def load(path: Path, handles: ExitStack) -> Sheet:
    sheet = Sheet([])
    with path.open("rb") as stream:
        _add_struct(loadmat(stream, simplify_cells=True), "", {}, sheet)
    return sheet


def _add_struct(struct: dict[str, Any], group: str, inherited: Facts, sheet: Sheet) -> None:
    members = {name: value for name, value in struct.items() if not name.startswith("__")}
    arrays = {name: value for name, value in members.items() if _is_numeric_array(value)}
    own = {
        name: fact_of(value)
        for name, value in members.items()
        if name not in arrays and not isinstance(value, dict | list)
    }
    sheet.facts |= {f"{group}.{name}".lstrip("."): value for name, value in own.items()}
    for name, array in arrays.items():
        sheet.columns += columns_of(array, name, group, inherited | own)
    for name, value in members.items():
        if isinstance(value, dict) and group.count("/") < _MAX_NESTING:
            _add_struct(value, f"{group}/{name}".lstrip("/"), inherited | own, sheet)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.size >= MIN_ROWS
