"""Lines of a text table as numbers, through polars. An empty cell is null; any other non-number is NaN."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from livekappa.errors import InputError
from livekappa.formats.layout import BLANKS, CLOCK, COMMENT, MISSING, Layout
from livekappa.physics.arrays import Array

_HALF_DAY_S = 43_200.0
_HOUR_S = 3600.0
_FEW_CELLS = 5


def parse_piece(body: bytes, layout: Layout, width: int, labelled_rows: bool) -> pl.DataFrame:
    """One column for each of the table's that is not text, named by its index.

    A row that starts with text, where numbers or (with `labelled_rows`) nothing should be, is left empty.
    """
    separator = layout.separator
    if separator == BLANKS:
        body = _single_spaced(body)
    # With a heading of our own, polars does not take the number of columns from the first row.
    text = separator.join(map(str, range(width))).encode() + b"\n" + body
    kinds = dict(enumerate(layout.kinds))
    numeric = [index for index in range(width) if kinds.get(index) != "text"]
    frame = _parse(text, layout, width, numeric, labelled_rows)
    if not any(frame[str(index)].has_nulls() for index in layout.numeric):
        return frame
    if len(layout.numeric) > 1 and all(series.has_nulls() for series in frame):
        # A blank line is no row of missing samples, as ",," is.
        frame = _parse(re.sub(rb"\n *(?=\n)", b"", text), layout, width, numeric, labelled_rows)
    elif len(layout.numeric) == 1 and b'\n""' in text:  # how pandas writes a missing value in a single column
        frame = _parse(re.sub(rb'\n""(?=\n)', b"\nNaN", text), layout, width, numeric, labelled_rows)
    if separator == BLANKS and len(layout.numeric) > 1:
        # Between blanks an empty cell moves the rest to the left, so that none of the row's can be trusted.
        is_short = pl.col(str(layout.numeric[-1])).is_null() & pl.col(str(layout.numeric[0])).is_not_null()
        frame = frame.with_columns(
            pl.when(is_short).then(np.nan).otherwise(name).alias(name) for name in map(str, layout.numeric)
        )
    return frame


def _parse(text: bytes, layout: Layout, width: int, numeric: list[int], labelled_rows: bool) -> pl.DataFrame:
    names = list(map(str, numeric))
    may_be_grouped = layout.decimal_comma and b"." in text
    if "clock" not in layout.kinds and not may_be_grouped:
        with suppress(pl.exceptions.ComputeError):
            schema = {str(index): pl.Float64() if index in numeric else pl.String() for index in range(width)}
            return pl.read_csv(
                text,
                separator=layout.separator,
                schema=schema,
                decimal_comma=layout.decimal_comma,
                truncate_ragged_lines=True,
            )[names]
    cells = _strings(text, layout.separator).select(
        pl.all().str.replace(r"\s#\s.*", "").str.strip_chars(" \t\"'\xa0").replace("", None)
    )
    first = pl.col("0")
    is_comment = first.str.contains(COMMENT) & ~first.str.contains(MISSING)
    if layout.separator == ";" and width > 1:  # a remark marked with a semicolon starts with an empty cell
        is_comment |= first.is_null() & pl.nth(1).str.contains(r"^\pL+\s")
    cells = cells.filter(~is_comment.fill_null(False))
    clocks = [str(index) for index, kind in enumerate(layout.kinds) if kind == "clock"]
    frame = pl.DataFrame([_seconds(cells[name]) if name in clocks else _numbers(cells[name], layout) for name in names])
    if width > 1 and (0 in layout.numeric or labelled_rows) and "0" in names:
        is_label = frame["0"].is_nan() & ~cells["0"].str.contains(MISSING) & ~cells["0"].str.contains(r"^\W?\d")
        is_label = is_label.fill_null(False)
        frame = frame.select(pl.when(is_label).then(None).otherwise(name).alias(name) for name in names)
    for name in map(str, layout.numeric):
        unread = cells[name].filter(frame[name].is_nan())
        unread = unread.filter(unread.str.contains(r"^\W*\d"))
        if len(unread) > max(len(cells) / 50, _FEW_CELLS):
            raise InputError(
                f"{len(unread)} cells of column {int(name) + 1} are not numbers, such as {unread[0][:40]!r}"
            )
    return frame


def _strings(text: bytes, separator: str) -> pl.DataFrame:
    try:
        return pl.read_csv(
            text, separator=separator, infer_schema=False, truncate_ragged_lines=True, comment_prefix="# "
        )
    except pl.exceptions.ComputeError:  # a stray quotation mark, in a remark
        return pl.read_csv(text, separator=separator, infer_schema=False, truncate_ragged_lines=True, quote_char=None)


def _numbers(cells: pl.Series, layout: Layout) -> pl.Series:
    plain = cells.str.replace(",", ".", literal=True) if layout.decimal_comma else cells
    numbers = plain.cast(pl.Float64, strict=False)
    has_points = layout.decimal_comma and cells.str.contains(".", literal=True).any()
    if has_points or cells.filter(numbers.is_null()).str.contains(r"\d").any():
        numbers = _respelled(cells, layout.decimal_comma).cast(pl.Float64, strict=False)
    return _nan_unless_empty(numbers, cells)


def _respelled(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Numbers as spreadsheets, typesetters and Fortran write them, in the usual spelling."""
    cells = cells.str.replace("−", "-", literal=True, n=2).str.replace(r"^\((.*)\)$|^(.*\d)-$", "-$1$2")
    cells = cells.str.replace(r"(\d)[dD]([-+]?\d)", "${1}e$2").str.replace_all(r"['’\s](\d{3})", "$1")
    if (both := cells.filter(cells.str.contains(r"^[-+]?\d+(\.\d{3},|,\d{3}\.)\d"))).len():
        decimal_comma = both[0].index(",") > both[0].index(".")
    decimal, grouping = (",", ".") if decimal_comma else (".", ",")
    # The other mark groups thousands if it does so wherever it occurs. If not, it is a decimal mark too.
    marked = cells.filter(cells.str.contains(rf"^[-+]?\d+\{grouping}\d"))
    if marked.str.contains(rf"^[-+]?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+(\{decimal}\d+)?$").all():
        cells = cells.str.replace_all(grouping, "", literal=True)
    return cells.str.replace(",", ".", literal=True)


def _seconds(cells: pl.Series) -> pl.Series:
    """Times of day as seconds. The date is not read, since its order is ambiguous."""
    parts = cells.str.extract_groups(CLOCK).struct.unnest()
    hours, minutes, seconds = (part.str.replace(",", ".", literal=True).cast(pl.Float64) for part in parts)
    return _nan_unless_empty(hours.fill_null(0) * _HOUR_S + minutes * 60 + seconds, cells)


def _nan_unless_empty(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    return numbers.zip_with(numbers.is_not_null() | cells.is_null(), pl.Series([np.nan])).alias(cells.name)


def unwrapped(seconds: Array) -> Array:
    """Times of day that run on past noon and midnight, or past the hour if they show only minutes and seconds."""
    stamps, known = seconds.copy(), np.isfinite(seconds)
    stamps[known] = np.unwrap(stamps[known], period=_HALF_DAY_S if np.nanmax(stamps) > _HOUR_S else _HOUR_S)
    return stamps


def _single_spaced(body: bytes) -> bytes:
    """Lines with exactly one space between cells."""
    codes = np.frombuffer(body, np.uint8)
    codes = np.where(codes == ord("\t"), np.uint8(ord(" ")), codes)
    is_space = codes == ord(" ")
    if (extra := is_space & np.concatenate([[True], is_space[:-1] | (codes[:-1] == ord("\n"))])).any():
        codes = codes[~extra]
    return codes.tobytes()
