"""The results of `analyze`, as a table in the terminal and as a file for a spreadsheet."""

import csv
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from livekappa.calibration.display import Shown, main_frequency, printable, remarks, shown
from livekappa.calibration.result import Result
from livekappa.cli.batch import Outcome

_FIRST_COLUMNS = ("file", "channel", "verdict")
_LAST_COLUMNS = ("model", "chi2_red", "reasons", "notes")
_VERDICT_COLOURS = {"good": "green", "doubtful": "yellow", "invalid": "red"}
_PIPE_WIDTH = 1000


def show(outcomes: Sequence[Outcome], in_full: bool) -> None:
    results = [result for outcome in outcomes for result in outcome.results]
    is_several = len(outcomes) > 1
    if in_full:
        click.echo("\n\n".join(f"{printable(str(result.file))}, " * is_several + str(result) for result in results))
        return
    _show_table(results, is_several)
    general = [remark for remark in remarks(results[0]) if all(remark in remarks(result) for result in results)]
    lines = ["", *(f"- {remark}" for remark in general)]
    for outcome in outcomes:
        own = _own_remarks(outcome.results, general)
        lines += ["", str(outcome.path), *own] if own and is_several else own
    click.echo("\n".join(map(printable, lines)))


def _own_remarks(results: list[Result], general: list[str]) -> list[str]:
    """Each remark on a file once, with the channels that it concerns unless that is all. Reasons come first."""
    channels: dict[str, list[str]] = {reason.message: [] for result in results for reason in result.reasons}
    for result in results:
        for remark in remarks(result):
            channels.setdefault(remark, []).append(result.channel)
    return [
        f"- {remark}" if len(names) == len(results) else f"- {', '.join(names)}: {remark}"
        for remark, names in channels.items()
        if remark not in general
    ]


def _show_table(results: Sequence[Result], with_files: bool) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns: dict[str, list[Any]] = {
        "file": [result.file if with_files else None for result in results],
        "channel": [result.channel for result in results],
        "stiffness": [shown(result, "stiffness") for result in results],
        "frequency": [main_frequency(result) for result in results],
        "Q": [shown(result, "quality_factor") for result in results],
        "sensitivity": [shown(result, "sensitivity") for result in results],
        "verdict": [result.verdict for result in results],
    }
    columns = dict(_narrowed(title, cells) for title, cells in columns.items() if any(cells))
    table = Table(*(Column(title, overflow="fold") for title in columns), box=None, pad_edge=False)
    for *cells, verdict in zip(*columns.values(), strict=True):
        table.add_row(
            *(Text(printable(str(cell or "–"))) for cell in cells), Text(verdict, _VERDICT_COLOURS.get(verdict, ""))
        )
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)


def _narrowed(title: str, cells: list[Any]) -> tuple[str, list[Any]]:
    """A column with its unit in the title, if all its cells have the same."""
    units = {cell.unit for cell in cells if isinstance(cell, Shown)}
    if len(units) != 1 or not (unit := units.pop()):
        return title, cells
    return f"{title} ({unit})", [cell and cell._replace(unit="") for cell in cells]


def write_csv(outcomes: Sequence[Outcome], path: Path) -> None:
    """One row for each result, in SI units, and one for each file that could not be read."""
    rows = [_row(result) for outcome in outcomes for result in outcome.results]
    rows += [
        {"file": outcome.path, "verdict": "error", "reasons": outcome.error} for outcome in outcomes if outcome.error
    ]
    values = dict.fromkeys(key for row in rows for key in row if key not in (*_FIRST_COLUMNS, *_LAST_COLUMNS))
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, [*_FIRST_COLUMNS, *values, *_LAST_COLUMNS])
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def is_replaceable(path: Path) -> bool:
    """Whether a file is empty or an earlier summary."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(100)
    return not start or start.startswith(",".join(_FIRST_COLUMNS))


def _row(result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"file": result.file, "channel": result.channel, "verdict": result.verdict}
    for name, value in result.values.items():
        unit = "" if value.unit == "1" else f" ({value.unit})"
        row |= {
            f"{name}{unit}": value.value,
            f"{name}_stderr{unit}": value.stderr,
            f"{name}_stderr_total{unit}": value.stderr_total,
        }
    reasons = " ".join(reason.message for reason in result.reasons)
    return row | {
        "model": result.model,
        "chi2_red": result.fit.chi2_red,
        "reasons": reasons,
        "notes": " ".join(result.notes),
    }


def _cell(value: Any) -> Any:
    """Text that a spreadsheet cannot take for a formula, even one that splits cells at semicolons."""
    if not isinstance(value, str | Path):
        return value
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", printable(str(value)))
