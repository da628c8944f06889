"""`livekappa power-series`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from livekappa.calibration.result import Result
from livekappa.cli.analyze import calibration_options, checked_inputs, config_tables
from livekappa.cli.batch import outcomes
from livekappa.cli.main import report
from livekappa.cli.options import given
from livekappa.errors import InputError, unwritable


def _numbers(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    return [click.FLOAT(word, option, context) for text in texts for word in text.replace(",", " ").split()]


@click.command()
@click.option(
    "--power-mw", required=True, multiple=True, callback=_numbers, help="The laser power of each file, as in 10,20,40"
)
@click.option("--power-sd-mw", multiple=True, callback=_numbers, help="Its standard uncertainty: one, or one each")
@click.option("--same-bead/--no-same-bead", default=True, help="Without, each diameter's error is its point's own")
@click.option("--json", "as_json", is_flag=True, help="Print each channel's line as a line of JSON")
@click.option("--plot", "plot_path", type=click.Path(dir_okay=False, path_type=Path), help="A PNG, PDF or SVG file")
@calibration_options
@click.pass_context
def power_series(
    context: click.Context,
    files: tuple[Path, ...],
    power_mw: list[float],
    power_sd_mw: list[float],
    same_bead: bool,
    as_json: bool,
    plot_path: Path | None,
    columns: tuple[str, ...],
    config: Path | None,
    **options: Any,
) -> None:
    """Calibrate recordings made at several laser powers, and fit a line to each channel's stiffness.

    The powers go with the FILES in order. The other options are those of `livekappa analyze`.
    """
    from livekappa.calibration.files import calibrate_file, check_settings
    from livekappa.calibration.methods.power_series import checked_powers, fit_power_series

    tables, settings, paths = config_tables(config), given(options), checked_inputs(files, None, plot_path)
    check_settings(tables, settings)
    checked_powers(len(paths), power_mw, power_sd_mw or 0)
    channels: dict[str, list[Result]] = {}
    for outcome in outcomes(partial(calibrate_file, columns=columns, tables=tables, **settings), paths, 1, False):
        if outcome.error:
            report(outcome.error)
            context.exit(outcome.status)
        if channels and {result.channel for result in outcome.results} != channels.keys():
            raise InputError(f"{outcome.path} has other channels than {paths[0]}; choose among them with --column")
        for result in outcome.results:
            channels.setdefault(result.channel, []).append(result)

    series, status = [], 0
    for results in channels.values():
        try:
            series.append(fit_power_series(results, power_mw, power_sd_mw or 0, same_bead=same_bead))
        except InputError as error:  # one channel without a stiffness leaves the others standing
            report(str(error))
            status = max(status, 1 if any(result.verdict == "invalid" for result in results) else 2)
        else:
            click.echo(msgspec.json.encode(series[-1]) if as_json else "\n" * (len(series) > 1) + str(series[-1]))
    if plot_path and series:
        from matplotlib.figure import Figure

        from livekappa.calibration.methods.power_plot import draw_series

        try:
            draw_series(Figure(), series).savefig(plot_path, dpi=150)
        except OSError as error:
            raise unwritable(plot_path, error) from None
    context.exit(status)
