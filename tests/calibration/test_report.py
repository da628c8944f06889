import itertools
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

from livekappa.calibration import display
from livekappa.calibration.drawing import typeset
from livekappa.calibration.report import MOST_STACKED_PAGES, save_report
from livekappa.calibration.result import Reason, Value
from livekappa.errors import InputError
from tests.calibration.specimens import MARKUP, SPECIMENS, specimen


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def words(figure):
    return " ".join(text.get_text() for text in figure.texts)


def panel(figure, title):
    return next(axes for axes in figure.axes if axes.get_title("left") == title)


def assert_tidy(figure):
    """Every axis is named, and no text leaves the page or touches another text or a plot."""
    figure.draw_without_rendering()
    texts = list(figure.texts)
    for axes in figure.axes:
        assert axes.get_ylabel()
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            texts += [axis.label, *(tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high)]
    boxes = [(text, text.get_window_extent().padded(-0.5)) for text in texts if text.get_text() and text.get_visible()]
    for text, box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (one, box), (other, beside) in itertools.combinations(boxes + [(axes, axes.bbox) for axes in figure.axes], 2):
        assert not box.overlaps(beside), (one, other)


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_page_is_tidy_and_has_every_value_and_reason(name):
    result = specimen(name)
    figure = result.plot()
    assert_tidy(figure)
    assert tuple(figure.get_size_inches()) == pytest.approx((11.69, 8.27))
    values = [typeset(str(display.shown(result, name))) for name in result.values]
    for text in (result.verdict, "temperature_c=", *values, *(reason.message for reason in result.reasons)):
        assert text in words(figure)
    assert ("No calibration" in words(figure)) == (name in ("no bead", "dead"))


def test_a_traps_page_draws_the_results_own_curves_and_budget():
    result = specimen("trap")
    figure = result.plot()
    lines = {line.get_label(): line.get_ydata() for line in panel(figure, "Spectrum").lines}
    np.testing.assert_array_equal(lines["fit"], result.curves["fit"])
    np.testing.assert_array_equal(lines["data"], result.curves["psd"][np.isfinite(result.curves["residuals"])])
    assert "masked" in panel(figure, "Spectrum").get_legend_handles_labels()[1]
    assert all(panel(figure, f"Residual {kind}").has_data() for kind in ("histogram", "correlation"))
    assert float(re.search(r"Error budget.*? (\S+)% \S+% diameter", words(figure))[1]) == pytest.approx(1, rel=0.5)


def test_a_narrow_resonance_fills_its_plot():
    low, high = panel(specimen("high Q").plot(), "Around the resonance").get_xlim()
    assert 7500 < low < 7900 and 8100 < high < 8500


def test_a_crowded_page_grows_and_keeps_markup_as_text():
    result = specimen("high Q", channel=MARKUP, file="C:\\" + "$folder_^\\" * 40, notes=[MARKUP * 9] * 9)
    result.reasons = [Reason("a", "Something is wrong. " * 20)] * 3
    result.values = result.values | {"a_value_with_a_long_name": Value(1.2e-9, 1e-11, (0, 1), 3e-11, "W/m^2")}
    result.curves.update(allan_time_s=np.geomspace(1e-5, 1, 20), allan_deviation=np.geomspace(1e-3, 1e-6, 20))
    figure = result.plot()
    assert_tidy(figure)
    assert MARKUP in words(figure)
    assert panel(figure, "Allan deviation").get_ylabel() == "Deviation (nm)"


def test_channels_are_pages_of_a_pdf_and_stacked_in_a_picture(tmp_path):
    results = [specimen("no bead", channel=MARKUP), specimen("dead", channel="второй 轴")]
    for name in ("a.png", "a.PDF", "a.svg"):
        save_report(results, tmp_path / name)
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.height / picture.width == pytest.approx(2 * 210 / 297, rel=0.01)
    assert b"/Count 2" in (tmp_path / "a.PDF").read_bytes()
    drawing = (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert drawing.count("No calibration") == 2
    assert "<b>" not in drawing
    assert len(list(tmp_path.iterdir())) == 3
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("name", "count", "cause"),
    [("a.jpg", 1, "must end in"), ("a.png", 0, "no results"), ("a.png", MOST_STACKED_PAGES + 1, "write a .pdf")],
)
def test_a_refused_report_leaves_the_earlier_one(tmp_path, name, count, cause):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match=cause):
        save_report([specimen("trap")] * count, tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier"
