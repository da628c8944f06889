"""Text tables: CSV, TSV, spaced text, LabVIEW's .lvm and JPK's .tnd."""

import io
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from livekappa.errors import InputError
from livekappa.formats import headers
from livekappa.formats.cells import parse_piece, unwrapped
from livekappa.formats.columns import MIN_ROWS, TRUNCATED, Column, Sheet, is_monotonic, require_few_columns
from livekappa.formats.facts import is_setting
from livekappa.formats.layout import Layout, find_layout, kind_of, runs_across, split, transposed
from livekappa.formats.units import squashed
from livekappa.physics.arrays import Array

MAX_TEXT_BYTES = 4 * 10**9
MAX_ACROSS_BYTES = 10**8
HEAD_CHARACTERS = 2**18  # the layout is judged from these, and the header must end within the first half
_PIECE_CHARACTERS = 2**21
_PIECES_AT_ONCE = 2
_SERIES_LABEL = re.compile(r"ch(an(nel)?)?|axis|variable|signal|name|particle|bead|track|(particle|bead|track)?id")
_SIDE_LINES = 32  # how far down settings can stand beside the data


def load(path: Path, handles: ExitStack) -> Sheet:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"a text file can have at most {MAX_TEXT_BYTES / 1e9:g} GB; save it as .npy, HDF5 or TDMS")
    with path.open("rb") as stream:
        encoding = headers.encoding_of(stream.read(2**16).rstrip(bytes(range(128, 256))))  # not to end in a character
    with path.open(encoding=encoding, errors="replace") as text:
        is_across = runs_across(text.read(HEAD_CHARACTERS))
        text.seek(0)
        if is_across and path.stat().st_size > MAX_ACROSS_BYTES:
            raise InputError(f"a table that runs across its rows can have at most {MAX_ACROSS_BYTES / 1e6:g} MB")
        return parse_table(io.StringIO(transposed(text.read())) if is_across else text)


def parse_table(text: TextIO) -> Sheet:
    """The columns and facts of a table. Only its numbers stay in memory."""
    head = _piece(text, HEAD_CHARACTERS).removeprefix("\ufeff").replace("\xa0", " ")
    if head.count("\0", 0, 4096) > 8:
        raise InputError(
            "its format is not known; the formats are text tables, .xlsx, .npy, .npz, .mat, .tdms, .wav, .h5 and .nid"
        )
    lines = head.split("\n")
    facts, json_lines = headers.json_facts(lines)
    layout = find_layout(lines, json_lines.stop)
    header = [line for number, line in enumerate(lines[: layout.first_line]) if number not in json_lines]
    first_rows = [split(line, layout.separator) for line in lines[layout.first_line :][:_SIDE_LINES]]
    is_indexed = [row[:1] for row in first_rows[:2]] == [["1"], ["2"]]
    labels, units = headers.find_labels(header, layout, is_indexed)
    width = max(len(layout.kinds), len(labels))
    require_few_columns(width)
    _require_one_signal_a_column(labels, first_rows)
    beside = ["\t".join(_beside(row, layout)) for row in first_rows]
    sheet = Sheet(
        [],
        headers.line_facts(header, layout.separator, layout.decimal_comma) | headers.line_facts(beside, "\t") | facts,
    )

    is_labview = any("***end_of_header***" in line.lower() for line in header)
    parse = partial(parse_piece, layout=layout, width=width, labelled_rows=is_labview)
    frame, is_cut = _parse_body("\n".join(lines[layout.first_line :]), text, parse)
    columns = _data_rows(frame, layout, is_cut, sheet.notes)
    placed = {}
    for index, values in columns.items():
        label, unit = (cells[index] if index < len(cells) else "" for cells in (labels, units))
        if layout.kinds[index : index + 1] == ("clock",):
            label, unit, values = "time", "s", unwrapped(values)
        placed[index] = Column(label, values, unit)
    sheet.columns = _without_settings(list(placed.values()), sheet)
    if is_labview:
        _apply_labview(header, layout, placed, sheet)
    if "thermal noise data" in lines[0].lower() or "fit-data" in map(str.lower, labels):
        _apply_jpk(sheet)
    return sheet


def _parse_body(piece: str, text: TextIO, parse: Callable[[bytes], pl.DataFrame]) -> tuple[pl.DataFrame, bool]:
    """`piece` and the rest of the text, and whether its last line has no end. Reading and parsing overlap."""
    parsed = []
    with ThreadPoolExecutor(_PIECES_AT_ONCE) as pool:
        while piece:
            parsed.append(pool.submit(parse, piece.encode()))
            is_cut, piece = not piece.endswith("\n"), _piece(text, _PIECE_CHARACTERS)
            if len(parsed) > _PIECES_AT_ONCE:
                parsed[-1 - _PIECES_AT_ONCE].result()
    return pl.concat([future.result() for future in parsed], rechunk=False), is_cut


def _piece(text: TextIO, size: int) -> str:
    """The next whole lines, without the zeros that a crash leaves at the end, or the mark that DOS does."""
    piece, rest = text.read(size), text.readline(HEAD_CHARACTERS)
    if len(rest.rstrip("\0")) == HEAD_CHARACTERS:
        raise InputError("its lines are too long for a table; samples must run down the rows")
    return (piece + rest).rstrip("\0\x1a")


def _require_one_signal_a_column(labels: list[str], rows: list[list[str]]) -> None:
    """Signals that take turns down the rows would pass for a single one, sampled faster."""
    for label, cells in zip(labels, zip(*filter(None, rows), strict=False), strict=False):
        turns = len(set(cells))
        if _SERIES_LABEL.fullmatch(squashed(label)) and 1 < turns <= len(cells) / 3 and cells[turns:] == cells[:-turns]:
            raise InputError(f"its rows take turns between the values of {label!r}; give each signal its own column")


def _beside(row: list[str], layout: Layout) -> list[str]:
    cells = [cell for index, cell in enumerate(row) if cell and index not in layout.numeric]
    return cells if cells and kind_of(cells[0]) == "text" else []


def _data_rows(frame: pl.DataFrame, layout: Layout, is_cut: bool, notes: list[str]) -> dict[int, Array]:
    """Each column's numbers, without the rows that are only decoration. Whatever may be a lost sample stays, as NaN."""
    columns = {int(series.name): np.concatenate([part.to_numpy() for part in series.get_chunks()]) for series in frame}
    has_number = np.logical_or.reduce([np.isfinite(columns[index]) for index in layout.numeric])
    keep = np.zeros(len(frame), bool)
    stop = len(frame) - int(has_number[::-1].argmax())
    keep[int(has_number.argmax()) : stop] = True
    if (keep & ~has_number).any():
        is_empty = frame.select(pl.all_horizontal(pl.col(*map(str, layout.numeric)).is_null())).to_series().to_numpy()
        if any(is_monotonic(columns[index][: 2**16]) for index in layout.numeric):
            keep &= has_number  # the axis shows whether anything is missing
        elif _is_spacing(np.flatnonzero(is_empty & keep), len(frame), len(layout.numeric)):
            keep &= ~is_empty
    if is_cut and stop == len(frame) and any(_is_cut_short(columns[index]) for index in layout.numeric):
        notes.append(TRUNCATED)
        keep[-1] = False
    return columns if keep.all() else {index: values[keep] for index, values in columns.items()}


def _is_spacing(empty_rows: np.ndarray, rows: int, width: int) -> bool:
    """Whether empty rows come so regularly that they are layout, not lost samples."""
    is_regular = len(empty_rows) >= 3 and np.ptp(np.diff(empty_rows)) == 0
    return bool(len(empty_rows) > 0.45 * rows or (is_regular and width == 1))


def _is_cut_short(values: Array) -> bool:
    """Whether a last value that no line end follows has lost its exponent or all its digits."""
    before = values[-1001:-1]
    if not np.isfinite(before[-1:]).all() or not np.isfinite(before).any():
        return False
    low, high = np.nanmin(before), np.nanmax(before)
    return not 2 * low - high <= values[-1] <= 2 * high - low


def _without_settings(columns: list[Column], sheet: Sheet) -> list[Column]:
    """Moves columns that hold one value, such as a temperature, to the facts, and notes missing cells in the rest."""
    kept, missing = [], 0
    for column in columns:
        values = column.read(0, len(column.values))
        is_known = np.isfinite(values)
        count = int(np.count_nonzero(is_known))
        if count >= max(MIN_ROWS, len(values) / 20) and not is_setting(column.label):
            kept.append(column)
            # A column that ends early is shorter; it has no gap.
            if count < len(values):
                column.values = np.where(is_known, values, np.nan)[: len(values) - int(is_known[::-1].argmax())]
                missing += len(column.values) - count
        elif count and np.ptp(values[is_known]) == 0:
            sheet.facts[column.label] = f"{values[is_known][0]:.12g} {column.unit}"
        elif not count and kind_of(column.unit) == "number":  # Rigol's oscilloscopes put values in the row of units
            sheet.facts[column.label] = column.unit
        elif count >= MIN_ROWS:
            column.optional = True
            kept.append(column)
    if missing:
        sheet.notes.append(f"{missing} cell(s) are empty or not numbers; each is a gap.")
    return kept


def _apply_labview(header: list[str], layout: Layout, columns: dict[int, Column], sheet: Sheet) -> None:
    """An .lvm header has a row for each property, with a cell above each channel."""
    rows = {cells[0].lower(): cells for line in header if (cells := split(line, layout.separator))}
    labels = rows.get("x_value", [])
    is_spectrum = any(cell.lower() == "frequency" for cell in rows.get("x_dimension", []))
    sheet.facts = {key: value for key, value in sheet.facts.items() if key.strip().lower() not in rows}
    for index, column in columns.items():
        column.label, column.unit = "".join(labels[index : index + 1]), ""
        if column.label.lower() == "x_value":
            is_counted = np.array_equal(np.diff(column.read(0, MIN_ROWS)), np.ones(MIN_ROWS - 1))  # without a clock
            column.label = "frequency (Hz)" if is_spectrum else "index" if is_counted else "time (s)"
            continue
        column.facts = {key: cells[index] for key, cells in rows.items() if 0 < index < len(cells) and cells[index]}
        if _is_rounded(column.facts.get("delta_x", "")):
            del column.facts["delta_x"]


def _is_rounded(interval: str) -> bool:
    """Six decimals turn 1/78125 s into 0.000013. Such an interval is trusted only if it gives a round rate."""
    match = re.fullmatch(r"0[.,]000(\d{3})", interval)
    return bool(match and (not int(match[1]) or 10**6 % int(match[1])))


def _apply_jpk(sheet: Sheet) -> None:
    """JPK stores the latest single spectrum beside the average of all."""
    sheet.probe["kind"] = "cantilever"
    if any(column.label.lower() == "average" for column in sheet.columns):
        for column in sheet.columns:
            column.optional = column.label.lower() != "average"
