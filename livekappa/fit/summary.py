"""The printed summary of a fit."""

import math
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from livekappa.fit.estimates import Estimates
from livekappa.fit.inputs import printable
from livekappa.fit.result import FitResult

_STYLES = {"bad": "red", "doubtful": "yellow", "note": ""}
_LONGEST_LISTED = 12  # elements of a vector


def render(estimates: Estimates, color: bool | None) -> str:
    if color is None:
        terminal = Console()
        color = bool(terminal.color_system) and not (terminal.no_color or terminal.legacy_windows)
    system: Any = "standard" if color else None
    console = Console(width=120, color_system=system, no_color=False, highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        if isinstance(estimates, FitResult):
            console.print("Goodness-of-fit:", _goodness(estimates))
            if estimates.regparam:
                console.print(f"Regularization weight: {estimates.regparam:.3g}")
            if estimates.penweights:
                console.print("Penalty weights:", ", ".join(f"{weight:.3g}" for weight in estimates.penweights))
        else:
            console.print(f"Log-likelihood: {estimates.log_likelihood:.9g}")
        console.print("Model parameters:", _parameters(estimates))
        for diagnosis in estimates.diagnoses:
            console.print(
                Text.assemble((diagnosis.severity.upper(), _STYLES[diagnosis.severity]), ": ", printable(diagnosis))
            )
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _table(*headings: str) -> Table:
    table = Table(box=box.ASCII2, header_style="")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _goodness(result: FitResult) -> Table:
    table = _table("Dataset", "Noise level", "Reduced chi2", "chi2 probability", "Residual autocorr.", "RMSD")
    for n, (level, stats) in enumerate(zip(result.per_set("noiselvl"), result.per_set("stats"), strict=True)):
        styles = {d.code: _STYLES[d.severity] for d in result.diagnoses if d.dataset == n}
        chi2_style = styles.get("poor_fit") or styles.get("too_good", "")
        table.add_row(
            f"#{n + 1}",
            f"{level:.3g}",
            Text(f"{stats['chi2red']:.3f}" if stats["chi2red"] < 1e4 else f"{stats['chi2red']:.3g}", chi2_style),
            Text("-" if math.isnan(stats["p_value"]) else f"{stats['p_value']:.2g}", chi2_style),
            Text(f"{stats['autocorr']:.3f}", styles.get("correlated_residuals", "")),
            f"{stats['rmsd']:.3g}",
        )
    return table


def _parameters(estimates: Estimates) -> Table:
    table = _table("Parameter", "Value", "95%-Confidence interval", "Units", "Description")
    layout, std, intervals = estimates.layout, estimates.paramUncert.std, estimates.paramUncert.ci(95)
    unknowable = {name for d in estimates.diagnoses if d.severity == "bad" for name in d.parameters}
    for name, parameter in layout.parameters.items():
        labels = [Text(printable(text or "")) for text in (parameter.unit, parameter.description)]
        if parameter.size > _LONGEST_LISTED:
            table.add_row(Text(printable(name)), f"{parameter.size} values", "", *labels)
            continue
        for n, index in enumerate(range(len(std))[layout.slices[name]]):
            value, low, high = (_rounded(number, std[index]) for number in (estimates.param[index], *intervals[index]))
            interval = "not determined" if name in unknowable else f"({low}, {high})"
            label = printable(name) + (f"[{n}]" if parameter.size > 1 else "")
            table.add_row(Text(label), value, interval if layout.is_free[index] else "(frozen)", *labels)
    return table


def _rounded(number: float, std: float) -> str:
    """With digits enough to show two of the error's."""
    digits = 6
    if 0 < abs(number) < math.inf and 0 < std < math.inf:
        digits = min(max(math.floor(math.log10(abs(number))) - math.floor(math.log10(std)) + 2, 2), 15)
    return f"{number:#.{digits}g}".rstrip(".")
