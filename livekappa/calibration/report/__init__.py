"""A page for the lab notebook: `Result.plot()` and `livekappa analyze --plot`."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from livekappa.calibration.report.plots import draw_plots
from livekappa.calibration.report.sheet import MARGIN, PAGE_HEIGHT, PAGE_WIDTH, STYLE, Sheet
from livekappa.calibration.report.words import write_column, write_footer, write_heading
from livekappa.calibration.result import Result
from livekappa.errors import InputError

MOST_STACKED_PAGES = 64

_SCREEN_DPI, _FILE_DPI = 90, 150
_MOST_PIXELS_HIGH = 32_000  # many viewers open nothing taller than 2¹⁵
_PLOTS_WIDTH, _GUTTER = 6.7, 0.3
_FOOTER_HEIGHT = 0.55


def draw_page(result: Result) -> Figure:
    """One result's page, as a pyplot figure, so that `plt.show()` and notebooks show it."""
    import matplotlib.pyplot as plt  # slow to load, and a file needs none of it

    figure = plt.figure(figsize=(PAGE_WIDTH, PAGE_HEIGHT), dpi=_SCREEN_DPI, facecolor="white", layout="none")
    with matplotlib.style.context(STYLE, after_reset=True):
        return _draw(figure, [result])


def save_report(results: Sequence[Result], path: str | Path) -> None:
    """A page for each result: in a PDF one after another, and in a PNG or SVG stacked."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in ("png", "pdf", "svg"):
        raise InputError(f"cannot write a report to {path}: the name must end in .png, .pdf or .svg")
    if not results:
        raise InputError(f"cannot write a report to {path}: there are no results")
    if kind != "pdf" and len(results) > MOST_STACKED_PAGES:
        raise InputError(f"{path}: a picture holds {MOST_STACKED_PAGES} pages, not {len(results)}; write a .pdf")
    report = io.BytesIO()  # so that an interrupted run leaves an earlier report whole
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page shows a box there
        if kind == "pdf":
            from matplotlib.backends.backend_pdf import PdfPages

            with PdfPages(report) as pages:
                for result in results:
                    pages.savefig(_draw(Figure(), [result]))
        else:
            figure = _draw(Figure(), results)
            figure.savefig(report, format=kind, dpi=min(_FILE_DPI, _MOST_PIXELS_HIGH // figure.get_figheight()))
    Path(path).write_bytes(report.getbuffer())


def _draw(figure: Figure, results: Sequence[Result]) -> Figure:
    sheet, top = Sheet(figure), 0.0
    for result in results:
        if top:
            sheet.rule(0, top, PAGE_WIDTH)
        top = _draw_one(sheet, result, top)
    sheet.finish(top)
    return figure


def _draw_one(sheet: Sheet, result: Result, top: float) -> float:
    """Returns where the page ends. It is A4, unless it has more to say than fits."""
    body = write_heading(sheet, result, top + MARGIN)
    left = MARGIN + _PLOTS_WIDTH + _GUTTER
    end = max(write_column(sheet, result, left, body), top + PAGE_HEIGHT - _FOOTER_HEIGHT)
    end = draw_plots(sheet, result, body, _PLOTS_WIDTH, end)
    write_footer(sheet, result, end + 0.1)
    return end + _FOOTER_HEIGHT
