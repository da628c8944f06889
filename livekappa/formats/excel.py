"""Excel workbooks. Each sheet is read as a text table, so that titles, units and gaps mean the same in both."""

import io
import zipfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import openpyxl

from livekappa.errors import InputError
from livekappa.formats.columns import MAX_COLUMNS, Sheet
from livekappa.formats.headers import line_facts
from livekappa.formats.layout import NoTable
from livekappa.formats.text import parse_table

MAX_UNPACKED_BYTES = 10**9
_SETTINGS_ROWS = 1000


def load(path: Path, handles: ExitStack) -> Sheet:
    stream = handles.enter_context(path.open("rb"))
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"a workbook can unpack to at most {MAX_UNPACKED_BYTES / 1e9:g} GB; save it as .csv")
    found = Sheet([])
    # openpyxl warns of styles and extensions that it cannot keep.
    with (
        catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        for page in book.worksheets:
            page.reset_dimensions()  # some programs state them wrongly
            lines = ["\t".join(map(_text, row[: MAX_COLUMNS + 1])) for row in page.iter_rows(values_only=True)]
            try:
                table = parse_table(io.StringIO("\n".join([*lines, ""])))
            except NoTable:
                table = Sheet([])
            if not table.columns:
                found.facts |= line_facts(lines[:_SETTINGS_ROWS], "\t")
            for column in table.columns:
                column.group, column.facts = page.title, table.facts | column.facts
            found.columns += table.columns
            found.notes += table.notes
    return found


def _text(value: Any) -> str:
    if isinstance(value, str):
        return " ".join(value.replace('"', "").split())
    return "" if value is None else str(value)
