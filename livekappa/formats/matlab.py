"""MATLAB files before v7.3, which hold at most 2 GB a variable and are read whole."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from livekappa.formats.arrays import columns_of, fact_of
from livekappa.formats.columns import MAX_COLUMNS, MIN_ROWS, Facts, Sheet

_MAX_NESTING = 8


def load(path: Path, handles: ExitStack) -> Sheet:
    sheet = Sheet([])
    with path.open("rb") as stream:
        _add_struct(loadmat(stream, simplify_cells=True), "", {}, sheet)
    return sheet


def _add_struct(struct: dict[str, Any], group: str, inherited: Facts, sheet: Sheet) -> None:
    members = {name: value for name, value in struct.items() if not name.startswith("__")}
    for name in [name for name, value in members.items() if _is_cell_array(value)]:
        members[name] = {f"{name} {number}": cell for number, cell in enumerate(members[name][:MAX_COLUMNS], 1)}
    arrays = {name: value for name, value in members.items() if _is_numeric_array(value)}
    own = {
        name: fact_of(value) for name, value in members.items() if name not in arrays and not isinstance(value, dict)
    }
    sheet.facts |= {f"{group}.{name}".lstrip("."): value for name, value in own.items()}
    for name, array in arrays.items():
        sheet.columns += columns_of(array, name, group, inherited | own)
    for name, value in members.items():
        if isinstance(value, dict) and group.count("/") < _MAX_NESTING:
            _add_struct(value, f"{group}/{name}".lstrip("/"), inherited | own, sheet)


def _is_cell_array(value: Any) -> bool:
    """Whether this is a list of structs or of arrays. One of texts is a fact."""
    is_list = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1)
    return is_list and not all(isinstance(cell, str) for cell in value)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.size >= MIN_ROWS
