"""The results of `analyze`, as a table in the terminal and as a file for a spreadsheet."""

import csv
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from livekappa.calibration.display import main_frequency, printable, remarks, shown
from livekappa.calibration.result import Result
from livekappa.cli.batch import Outcome

_FIRST_COLUMNS = ("file", "channel", "verdict")
_LAST_COLUMNS = ("model", "chi2_red", "reasons", "notes")
_VERDICT_COLOURS = {"good": "green", "doubtful": "yellow", "invalid": "red"}
_PIPE_WIDTH = 1000


def show(outcomes: Sequence[Outcome], in_full: bool) -> None:
    rows = [(outcome.path, result) for outcome in outcomes for result in outcome.results]
    is_several = len(outcomes) > 1
    if in_full:
        click.echo("\n\n".join(f"{printable(str(path))}, " * is_several + str(result) for path, result in rows))
        return
    _show_table(rows, is_several)
    places: dict[str, dict[Path, list[str]]] = {}
    for path, result in rows:
        for remark in remarks(result):
            places.setdefault(remark, {}).setdefault(path, []).append(result.channel)
    counts = {outcome.path: len(outcome.results) for outcome in outcomes}
    click.echo()
    for remark, channels in places.items():
        where = "; ".join(_place(path, names, counts[path], is_several) for path, names in channels.items())
        is_general = sum(map(len, channels.values())) == len(rows)
        click.echo(printable(f"- {remark}" if is_general else f"- {where}: {remark}"))


def _place(path: Path, channels: list[str], count: int, is_several: bool) -> str:
    if not is_several:
        return ", ".join(channels)
    return str(path) if len(channels) == count else f"{path} ({', '.join(channels)})"


def _show_table(rows: Sequence[tuple[Path, Result]], with_files: bool) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    results = [result for _, result in rows]
    columns: dict[str, list[Any]] = {
        "file": [path if with_files else None for path, _ in rows],
        "channel": [result.channel for result in results],
        "stiffness": [shown(result, "stiffness") for result in results],
        "frequency": [main_frequency(result) for result in results],
        "Q": [shown(result, "quality_factor") for result in results],
        "sensitivity": [shown(result, "sensitivity") for result in results],
        "verdict": [result.verdict for result in results],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    table = Table(*(Column(title, overflow="fold") for title in columns), box=None, pad_edge=False)
    for *cells, verdict in zip(*columns.values(), strict=True):
        table.add_row(
            *(Text(printable(str(cell or "–"))) for cell in cells), Text(verdict, _VERDICT_COLOURS.get(verdict, ""))
        )
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)


def write_csv(outcomes: Sequence[Outcome], path: Path) -> None:
    """One row for each result, in SI units, and one for each file that could not be read."""
    rows = [_row(outcome.path, result) for outcome in outcomes for result in outcome.results]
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


def _row(path: Path, result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"file": path, "channel": result.channel, "verdict": result.verdict}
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
