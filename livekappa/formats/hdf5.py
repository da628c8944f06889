"""HDF5 files: any layout of datasets, Bluelake's, and MATLAB's v7.3."""

import math
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import numpy as np

from livekappa.errors import InputError
from livekappa.formats.arrays import columns_of, fact_of
from livekappa.formats.columns import MAX_COLUMNS, MIN_ROWS, Column, Facts, Sheet

MAX_OBJECTS = 100_000
_CACHE_BYTES = 32 * 2**20  # for each dataset, so that a large compressed chunk is not unpacked for every slice


def load(path: Path, handles: ExitStack) -> Sheet:
    # Without locking, a file can be read from a network share, or while its writer has it open.
    file = handles.enter_context(h5py.File(path, "r", locking=False, rdcc_nbytes=_CACHE_BYTES))
    if "Force HF" in file:
        return _bluelake(file)
    if "Bluelake version" in file.attrs:
        raise InputError("this Bluelake export has no 'Force HF' channels; export the high-frequency force")
    names: list[str] = []
    file.visit(lambda name: names.append(name) or len(names) > MAX_OBJECTS or None)  # type: ignore[func-returns-value]
    if len(names) > MAX_OBJECTS:
        raise InputError(f"it holds more than {MAX_OBJECTS} objects")
    sheet = Sheet([], _attributes(file))
    scalars: dict[str, Facts] = {}
    arrays = []
    for name in (name for name in names if not name.startswith("#")):  # MATLAB's own tables begin so
        node, place = file[name], PurePosixPath(name)
        if isinstance(node, h5py.Group):
            scalars.setdefault(name, {}).update(_attributes(node))
        elif not isinstance(node, h5py.Dataset) or node.shape is None or node.external or node.is_virtual:
            continue
        elif node.attrs.get("MATLAB_class") == b"char":
            codes = node[()].ravel() if node.size < MAX_COLUMNS else []
            scalars.setdefault(str(place.parent), {})[place.name] = "".join(map(chr, codes))
        elif node.size < MIN_ROWS:
            scalars.setdefault(str(place.parent), {})[place.name] = _with_unit(fact_of(node[()]), _attributes(node))
        else:
            arrays.append((place, node))
    for place, node in arrays:
        facts: Facts = {}
        for parent in reversed(place.parents):
            facts |= scalars.get(str(parent), {})
        group = "/".join(place.parent.parts)
        sheet.columns += columns_of(node, place.name, group, facts | _attributes(node))
    for group, facts in scalars.items():
        sheet.facts |= {key if group == "." else f"{group}.{key}": value for key, value in facts.items()}
    return sheet


def _attributes(node: Any) -> Facts:
    return {key: fact_of(value) for key, value in node.attrs.items()}


def _with_unit(value: Any, attributes: Facts) -> Any:
    unit = attributes.get("unit") or attributes.get("units")
    return f"{value} {unit}" if unit else value


def _bluelake(file: h5py.File) -> Sheet:
    """Forces in pN, each with the bead and fluid of the calibration that was in use when it began."""
    sheet = Sheet([], probe={"kind": "trap"})
    for name, node in file["Force HF"].items():
        facts = _attributes(node)
        start_ns = facts.get("Start time (ns)") or math.inf
        items = [
            _attributes(item) | _attributes(item[name]) for item in file.get("Calibration", {}).values() if name in item
        ]
        earlier = [item for item in items if item.get("Bead diameter (um)") and _applied_ns(item) <= start_ns]
        calibration = max(earlier, key=_applied_ns, default={})
        # A calibration's own rate, averages and so on describe another recording.
        facts |= {key: value for key, value in calibration.items() if key.startswith(("Bead", "Temp", "Visc"))}
        facts["Axial calibration"] = int(name.endswith("z"))
        if node.ndim == 1 and len(node) >= MIN_ROWS and np.dtype(node.dtype).kind == "f":
            sheet.columns.append(Column(name, node, "pN", "Force HF", facts))
    return sheet


def _applied_ns(calibration: Facts) -> float:
    return calibration.get("Timestamp (ns)") or calibration.get("Stop time (ns)") or 0
