"""The lines above a text table: its labels and units, and facts as `key: value` pairs or as JSON."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from charset_normalizer import from_bytes

from livekappa.formats.columns import Facts
from livekappa.formats.layout import BLANKS, Layout, is_comment, kind_of, split
from livekappa.formats.roles import axis_named
from livekappa.formats.units import parse_unit, split_label

_MARKER = re.compile(r"^\s*(#+|%+|//+|!+|;+(?=\s))\s*")
_LIST_KEY = re.compile(
    r"(?i)(channels|columns|column names|channel ?titles?|fields|names|labels|unit ?names?|units)\s*[:=]\s*"
)
_NUMBERED = re.compile(r"(?i)col(?:umn)?\.? ?(\d{1,4})\s*[:=]\s*(.+)")
_THREE_DECIMALS = re.compile(r"\d{1,3}[.,]\d{3}(?![\d.,])")
_OTHER_MARK = str.maketrans(".,", ",.")
_ENCODINGS = ["utf_8", "utf_16", "latin_1"]
_LABEL_LINES = 30  # how far above the data the labels can be
_LONGEST_LINE = 20_000
_MAX_NESTING = 16


def encoding_of(start: bytes) -> str:
    """Latin-1 has µ, ² and ° where Windows does. A table is no prose, so its wording is given no say."""
    return from_bytes(start, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS)[0].encoding


def json_facts(lines: Sequence[str]) -> tuple[Facts, range]:
    """The facts in a JSON block, bare or commented, and the lines that it takes up."""
    first = next((n for n, line in enumerate(lines[:100]) if "{" in line and _MARKER.sub("", line)[:1] == "{"), None)
    if first is not None:
        text = "\n".join(_MARKER.sub("", line) for line in lines[first:])
        with suppress(ValueError, RecursionError):
            tree, end = json.JSONDecoder().raw_decode(text)
            return dict(_leaves(tree, "", _MAX_NESTING)), range(first, first + text.count("\n", 0, end) + 1)
    return {}, range(0)


def _leaves(tree: Any, path: str, levels: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(tree, dict):
        yield path, tree
    elif {"value", "unit"} <= tree.keys():
        yield path, f"{tree['value']} {tree['unit']}"
    elif levels:
        for key, value in tree.items():
            yield from _leaves(value, f"{path}.{key}" if path else key, levels - 1)


def line_facts(lines: Sequence[str], separator: str, decimal_comma: bool = False) -> Facts:
    """Facts written as `key: value`, `key = value`, `key value`, in neighbouring cells, or as a row above a row."""
    texts = [_MARKER.sub("", line[:1000].strip().lstrip('"')).rstrip(' \t,;|"') for line in lines]
    pairs = [pair for text in texts for pair in _pairs(text, separator)]
    rows = [split(text, separator) for text in texts]
    for names, values in pairwise(rows):
        if len(names) == len(values) > 1 and kind_of(values[0]) == "number" and kind_of(names[0]) == "text":
            pairs += zip(names, values, strict=True)
    facts: Facts = {}
    if decimal_comma:  # then "78,125 Hz" and "78.125 Hz" can each be read both ways
        pairs += [(key, value.translate(_OTHER_MARK)) for key, value in pairs if _THREE_DECIMALS.match(value)]
    for key, value in pairs:
        # A repeated key is kept once more, so that a contradiction shows.
        facts[key + " " if facts.get(key, value) != value else key] = value
    return facts


def _pairs(text: str, separator: str) -> Iterator[tuple[str, str]]:
    if len(re.findall(r"[:=]", text)) > 1:
        parts = re.split(r"[;,|\t]\s*(?=[^\W\d][^:=;,|\t]*[:=])", text)
        parts = re.split(r"\s+(?=[^\W\d][\w.]*=)", text) if len(parts) == 1 and text.count("=") > 1 else parts
    else:
        parts = [text]
    for part in parts:
        if match := re.fullmatch(r"([^:=]+?)\s*[:=]+[\s,;|]*(.*)", part):
            cells = [match[1], *(split(match[2], separator) if separator in "\t;|" else [match[2]])]
        elif len(cells := [cell for cell in split(part, "\t" if separator == BLANKS else separator) if cell]) < 2:
            spaced = re.fullmatch(r"(.*?[^\W\d][\w)\]]*)[\s,;]+([-+]?\d.*)", part)
            cells = list(spaced.groups()) if spaced else []
        if len(cells) >= 2:
            unit = cells[2] if len(cells) > 2 and parse_unit(cells[2]) else ""
            yield cells[0].strip(' "'), re.sub(r",(?=[^\d])", " ", f"{cells[1]} {unit}").strip(' "')


def find_labels(lines: Sequence[str], layout: Layout, is_indexed: bool) -> tuple[list[str], list[str]]:
    """The label and the unit of each column, from the likeliest of the header's last lines. Either may be empty."""
    listed = {int(match[1]): match[2] for line in lines if (match := _NUMBERED.fullmatch(_MARKER.sub("", line)))}
    if len(listed) == len(layout.kinds):
        return [label for _, label in sorted(listed.items())], []
    names: list[tuple[tuple[bool, bool, int], list[str]]] = []
    units: list[str] = []
    for number, line in enumerate([line for line in lines if re.search(r"\w", line)][-_LABEL_LINES:]):
        text = (
            _MARKER.sub("", line[:_LONGEST_LINE])
            if is_comment(line) and line[1:2] != layout.separator.strip()
            else line
        )
        key = _LIST_KEY.match(text)
        if key:
            text = text[key.end() :]
        elif _is_fact(text, layout):
            continue
        if not (cells := _aligned(text, layout, is_indexed or bool(key))):  # row numbers or times may have no label
            continue
        own = [cells[index] for index in layout.numeric if index < len(cells) and cells[index]]
        if all(kind_of(cell) != "text" for cell in own) or (len(own) == 1 and re.search(r"\d[.,]\d{4}", own[0])):
            continue
        known = [split_label(cell)[1] or axis_named(cell) for cell in own]
        are_units = list(map(_is_unit, own))
        is_below_axis = names and are_units[0] and axis_named(names[-1][1][layout.numeric[0]])
        if (key and key[1].lower().startswith("unit")) or (names and all(are_units)) or is_below_axis:
            units = cells
        elif key or any(known) or is_comment(line) or layout.separator in text or len(own) == 1:  # or else a title
            names.append(((bool(key) or any(known), not is_comment(line), number), cells))
    return max(names)[1] if names else [], units


def _is_unit(cell: str) -> bool:
    return bool(parse_unit(cell) or re.fullmatch(r"[(\[].*[)\]]|-|(?i:sequence)", cell))


def _is_fact(text: str, layout: Layout) -> bool:
    """Whether a line gives a value, and so holds no labels."""
    if re.match(r"[^\t,;|]*(=|:\s|:$)", text):
        return True
    cells = [cell for cell in split(text, layout.separator) if cell]
    has_value = len(cells) == 2 and kind_of(cells[1].split()[0]) == "number" and not re.fullmatch(r"\d", cells[1])
    return has_value or (len(layout.kinds) == 1 and bool(re.search(r"\s\d[\d.,]*\s*\w*Hz", text)))


def _aligned(text: str, layout: Layout, skips_first: bool) -> list[str]:
    """The cells of a line, one for each column, however the line separates them; none if they do not fit."""
    numeric, width = layout.numeric, len(layout.kinds)
    own = split(text, layout.separator) if layout.separator != BLANKS else []
    if len(own) >= width and (len(own) > 1 or width == 1):
        filled = [own[index] for index in numeric if own[index]]
        if all(own[index] for index in numeric[1:]) or (len(filled) > 1 and all(map(_is_unit, filled))):
            return own
    # A unit in brackets belongs to the word before it, unless the line has nothing but units.
    words = re.findall(r"'[^']*'|\"[^\"]*\"|^[(\[]\S*|[^\s(\[]\S*(?:\s+(?:\([^)]*\)+|\[[^\]]*\]|/\s+\S+))?|\S+", text)
    for cells in (own, *(re.split(mark, text) for mark in (r"\t", r"[,;]", r"\s{2,}", r"(?<=[)\]])\s+")), words):
        labels = [label for cell in cells if (label := cell.strip(" \t'\""))]
        for places in (range(width), numeric, numeric[1:] if skips_first else ()):
            if labels and len(labels) == len(places):
                placed = dict(zip(places, labels, strict=True))
                return [placed.get(index, "") for index in range(width)]
    return own if len(own) > 1 and axis_named(own[0]) else []
