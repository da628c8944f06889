"""`livekappa analyze`: calibrate files."""

import gc
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from livekappa.calibration.inputs import Qpd, Stage
from livekappa.calibration.probes import PROBES
from livekappa.calibration.setup import FitSettings
from livekappa.cli import summary
from livekappa.cli.batch import Outcome, outcomes
from livekappa.cli.main import report
from livekappa.cli.options import Command, given, probe_option, settings_options
from livekappa.errors import InputError, unwritable
from livekappa.formats.settings import FileSettings

_LIVE_ONLY = ("interval_s", "averaging", "averaging_s")
_ALLOCATIONS_PER_COLLECTION = 100_000
_Output = click.Path(dir_okay=False, writable=True, path_type=Path)


def calibration_options(command: Command) -> Command:
    """Adds what `calibrate_file` needs: `files`, `columns`, `config`, and an option for each of its settings."""
    for decorate in (
        settings_options(Stage, prefix="stage_"),
        settings_options(Qpd, prefix="qpd_"),
        settings_options(FileSettings, *PROBES.values(), FitSettings, without=_LIVE_ONLY),
        click.option("--config", type=click.Path(path_type=Path), help="Take settings from a daemon's configuration"),
        click.option(
            "--column", "columns", multiple=True, help="A signal, by name or number (may be repeated; default: all)"
        ),
        probe_option("What was measured"),
        click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)),
    ):
        command = decorate(command)
    return command


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print each result as a line of JSON")
@click.option("--details", is_flag=True, help="Print every result in full, as a single one is")
@click.option("--csv", "csv_path", type=_Output, help="Write a summary for a spreadsheet")
@click.option("--plot", "plot_path", type=_Output, help="Draw the results to a PNG, PDF or SVG file")
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Files to work on at once")
@calibration_options
@click.pass_context
def analyze(
    context: click.Context,
    files: tuple[Path, ...],
    columns: tuple[str, ...],
    config: Path | None,
    as_json: bool,
    details: bool,
    csv_path: Path | None,
    plot_path: Path | None,
    jobs: int,
    **options: Any,
) -> None:
    """Calibrate recordings or spectra.

    Reads text tables (.csv, .txt, .lvm, .tnd), .xlsx, .npy, .npz, .mat, .tdms, .wav, HDF5 and .nid. Options override
    the configuration, which overrides the file's header.
    """
    # Searching the libraries' objects for cycles as they load would take a good part of a short run.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from livekappa.calibration.files import calibrate_file, check_settings

    tables, settings = config_tables(config), given(options)
    check_settings(tables, settings)
    paths = checked_inputs(files, csv_path, plot_path)
    job = partial(calibrate_file, columns=columns, tables=tables, **settings)
    done = []
    for outcome in _with_progress(outcomes(job, paths, min(jobs, os.cpu_count() or 1), bool(plot_path)), len(paths)):
        done.append(outcome)
        if outcome.error:
            report(outcome.error)
        for result in outcome.results if as_json else ():
            click.echo(msgspec.json.encode(result))
    results = [result for outcome in done for result in outcome.results]
    if not as_json and results:
        summary.show(done, details or len(results) == 1)
    try:
        if csv_path:
            summary.write_csv(done, csv_path)
        if plot_path and results:
            from livekappa.calibration.report import save_report

            save_report(results, plot_path)
    except OSError as error:
        raise unwritable(error.filename or "the output", error) from None
    context.exit(max(outcome.status for outcome in done))


def config_tables(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    from livekappa.daemon.config import load_tables

    tables = load_tables(config)
    if isinstance(path := tables.get("source", {}).get("path"), str):
        tables["source"]["path"] = config.parent / path
    return tables


def checked_inputs(files: tuple[Path, ...], csv_path: Path | None, plot_path: Path | None) -> list[Path]:
    """The files to read, once it is clear that the outputs can be written and will replace no data."""
    for path in filter(None, (csv_path, plot_path)):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if csv_path and csv_path.is_file() and not summary.is_replaceable(csv_path):
        raise InputError(f"{csv_path} exists, and is not an earlier summary; give --csv another name")
    if plot_path and plot_path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--plot {plot_path}: the name must end in .png, .pdf or .svg")
    # On a second run, *.csv includes the summary.
    paths = [path for path in files if not _is_same(path, csv_path)] or list(files)
    for path in paths:
        if _is_same(path, csv_path) or _is_same(path, plot_path):
            raise InputError(f"{path} is to be read, so the output needs another name")
    return paths


def _is_same(path: Path, other: Path | None) -> bool:
    return other is not None and path.exists() and other.exists() and path.samefile(other)


def _with_progress(work: Iterator[Outcome], count: int) -> Iterator[Outcome]:
    if count == 1 or not sys.stderr.isatty():
        yield from work
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("Calibrating", total=count)
        for outcome in work:
            bar.advance(task)
            bar.stop()  # while the caller prints
            yield outcome
            bar.start()
