"""How a text table is laid out, judged from its first lines: the separator, the columns and where the data begin."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from typing import Literal

from livekappa.errors import InputError
from livekappa.formats.columns import MIN_ROWS, require_few_columns
from livekappa.formats.units import parse_unit
from livekappa.settings import MAX_CHANNELS

# Both Python and polars use these patterns.
COMMENT = r"^\s*(#|%|//|!|\*|;\s*[^\d\s;.,+-])"
MISSING = r"(?i)^([-+]?(nan|inf|infinity)|n/?a|#n/a|#\w+[!?]|#div/0!|null|none|[-–—?.]*)$"
CLOCK = r"(?:^|[\sT_])(?:(\d+):)?(\d\d?):(\d\d(?:[.,]\d+)?)\s*(?i:[ap]m|z|utc|[-+]\d\d:?\d\d)?$"
_NUMBER = re.compile(
    r"[-+−]?(\d+([.,]\d*)?|[.,]\d+|[1-9]\d{0,2}([,.'’ \xa0\u202f]\d{3})+([.,]\d+)?)([eEdD][-+−]?\d+|-)?"
    r"|\(\d+([.,]\d+)?\)"
)

BLANKS = " "  # as a separator: any run of spaces and tabs
_SAMPLE_LINES = 200
_SETTLED_LINES = 24  # data have begun once this many lines follow without a row of labels

Kind = Literal["number", "clock", "missing", "text"]


@dataclass(frozen=True)
class Layout:
    separator: str
    kinds: tuple[Kind, ...]  # what each column usually holds
    decimal_comma: bool
    first_line: int  # of the data

    @property
    def numeric(self) -> list[int]:
        return [index for index, kind in enumerate(self.kinds) if kind in ("number", "clock")]


class NoTable(InputError):
    """The text holds no table of numbers."""


def split(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        return [cell.strip('"') for cell in line.split()]
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def kind_of(cell: str) -> Kind:
    if len(cell) < 100 and _NUMBER.fullmatch(cell):
        return "number"
    if re.match(MISSING, cell):
        return "missing"
    return "clock" if len(cell) < 100 and re.search(CLOCK, cell) else "text"


def is_comment(line: str) -> bool:
    return bool(re.match(COMMENT, line)) and not re.match(r"(?i)\s*#(n/a|div/0!|\w+[!?])", line)


def find_layout(lines: Sequence[str], earliest: int = 0) -> Layout:
    """`lines` are the start of the text, and the data begin no sooner than line `earliest`."""
    # An odd stride cannot meet only the blank lines of a double-spaced file.
    spread = lines[earliest :: len(lines) // (2 * _SAMPLE_LINES) | 1]
    filled = [line.partition(" #")[0] for line in spread if re.search(r"\d", line) and not is_comment(line)]
    sample = filled[len(filled) // 2 :]  # past any header
    if not sample:
        raise NoTable("it holds no rows of numbers")
    require_few_columns(len(re.findall(r"[^\s,;|]+", sample[0])) // 2)
    separator = _separator(sample)
    rows = [split(line, separator) for line in sample]
    kinds = tuple(_usual_kind(cells) for cells in zip_longest(*rows, fillvalue=""))
    require_few_columns(len(kinds))
    if "number" not in kinds:
        raise NoTable(f"it holds no table of numbers; a typical line is {sample[0][:60]!r}")
    for index, cell in enumerate(rows[0]):
        if kinds[index] == "text" and (match := _NUMBER.match(cell)) and parse_unit(cell[match.end() :]):
            raise InputError(f"column {index + 1} has a unit in each cell, as in {cell!r}; move it to the heading")
    numbers = [cell for row in rows for cell in row if kind_of(cell) == "number"]
    marks = [mark[1] for cell in numbers if (mark := re.search(r"([.,])\d*([eE].*)?$", cell))]
    first_line = _first_data_line(lines, earliest, separator, kinds)
    if len(lines) - first_line < MIN_ROWS:
        raise NoTable(f"it holds fewer than {MIN_ROWS} rows of numbers; is it truncated?")
    return Layout(separator, kinds, marks.count(",") > marks.count("."), first_line)


def runs_across(head: str) -> bool:
    """Whether each signal is one long line, as LabVIEW and MATLAB write a vector."""
    lines = head.split("\n", 2 * MAX_CHANNELS)
    return len(lines) <= 2 * MAX_CHANNELS and max(map(_cell_count, lines)) > 4 * MAX_CHANNELS


def transposed(text: str) -> str:
    """A table that runs across, turned to run down. Short lines stay as its header."""
    lines = text.split("\n")
    long = [line for line in lines if _cell_count(line) > 4 * MAX_CHANNELS]
    require_few_columns(len(long))
    if any(re.search(r"\[\s*[-+\d]", line) for line in long):
        raise InputError("it holds lists in brackets, as JSON does, and no table; save the signals as columns")
    separator = _separator([line[:2000] for line in long])
    rows = zip_longest(*(line.split(None if separator == BLANKS else separator) for line in long), fillvalue="")
    return "\n".join([*(line for line in lines if line not in long), *map("\t".join, rows), ""])


def _cell_count(line: str) -> int:
    return len(re.findall(r"\d[\s,;|]+[-+]?\d", line[:20_000]))


def _separator(sample: list[str]) -> str:
    """The one that leaves the most text in cells that are numbers. A single column gets a tab."""
    if _is_one_column_with_commas(sample):
        return "\t"
    most = len(sample) / 2
    present = [mark for mark in "\t;|," if sum(mark in line for line in sample) > most]
    if sum(len(line.split()) > 1 for line in sample) > most:
        present += ["\t", BLANKS] if not present else [BLANKS]
    return max(present or ["\t"], key=lambda separator: _numeric_share(sample, separator))


def _numeric_share(sample: list[str], separator: str) -> float:
    cells = [cell for line in sample for cell in split(line, separator)]
    # Digits in a space-grouped number might as well be two columns, and count for nothing without another separator.
    grouped = separator == "\t" and "\t" not in sample[0]
    numeric = sum(
        len(cell) for cell in cells if (kind := kind_of(cell)) != "text" and not (grouped and kind == "number")
    )
    return round(numeric / max(sum(map(len, cells)), 1), 2)


def _is_one_column_with_commas(sample: list[str]) -> bool:
    """Tells "0,0412", a decimal comma, from "512,498", two whole numbers."""
    matches = [re.fullmatch(r"\s*([-+−]?\d+)(?:,(\d+))?([eE][-+]?\d+)?\s*", line) for line in sample]
    parts = [match for match in matches if match and match[2]]
    if not parts or matches.count(None) > len(sample) / 10:
        return False
    wholes = [int(part[1].replace("−", "-")) for part in parts]
    if len(set(wholes)) > 3 and all(first <= second for first, second in pairwise(wholes)):
        return False  # an index or time stamps
    return len(set(wholes)) <= 2 or any(part[3] or re.match(r"0\d", part[2]) for part in parts)


def _usual_kind(cells: Sequence[str]) -> Kind:
    kinds: list[Kind] = [kind for kind in map(kind_of, cells) if kind != "missing"]
    return max(sorted(set(kinds)), key=kinds.count) if len(kinds) >= len(cells) / 10 else "missing"


def _first_data_line(lines: Sequence[str], earliest: int, separator: str, kinds: tuple[Kind, ...]) -> int:
    numeric = [index for index, kind in enumerate(kinds) if kind in ("number", "clock")]
    first, settled = None, 0
    for number, line in islice(enumerate(lines), earliest, None):
        if not line.strip() or is_comment(line):
            continue
        cells = split(line, separator)
        found = [kind_of(cells[index]) for index in numeric if index < len(cells)]
        is_data = any(kind == kinds[index] for index, kind in zip(numeric, found, strict=False))
        if first is None and is_data and "text" not in found and len(found) == len(numeric):
            first, settled = number, 0
            if _counts_columns(cells, lines[number + 1 : number + MIN_ROWS], separator):
                first = None
        elif "text" in found and not is_data and len(found) == len(numeric) and _precedes_labels(settled, kinds):
            first = None
        elif first is not None and (settled := settled + 1) >= _SETTLED_LINES:
            break
    if first is None:
        raise NoTable("it holds no table of numbers")
    return first


def _precedes_labels(rows: int, kinds: tuple[Kind, ...]) -> bool:
    """Whether numbers seen before a row of text belong to the header. In one column, such a row may be a bad sample."""
    return len(kinds) > 1 or rows < 2


def _counts_columns(cells: list[str], following: Sequence[str], separator: str) -> bool:
    """pandas labels nameless columns 0, 1, 2 and so on."""
    labels = [cell for cell in cells if cell]
    lasts = [row[-1] for line in following if (row := split(line, separator))]
    return labels == [str(number) for number in range(len(labels))] and all(re.search(r"[.,]", cell) for cell in lasts)
