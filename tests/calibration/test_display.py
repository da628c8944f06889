import html
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livekappa.calibration import display, drawing
from livekappa.calibration.result import Reason, Value
from tests.calibration.specimens import MARKUP, specimen

exponents = st.floats(-30, 30)


def read_back(text):
    numbers, _, exponent = text.removeprefix("(").partition(")e")
    return [float(number) * 10.0 ** int(exponent or 0) for number in numbers.split(" ± ")]


@pytest.mark.parametrize(
    ("value", "stderr", "text"),
    [
        (0.040123, 0.000517, "0.04012 ± 0.00052"),
        (28912.0, 1140.0, "28900 ± 1100"),
        (1.23456, 0.0996, "1.23 ± 0.10"),
        (-0.001, 0.5, "0.00 ± 0.50"),
        (4.861e-7, 1.4e-8, "(4.86 ± 0.14)e-7"),
        (50.0, 0.0, "50"),
        (3.0, math.inf, "3"),
    ],
)
def test_a_value_is_rounded_to_its_errors_second_digit(value, stderr, text):
    assert display.with_error(value, stderr) == text


@given(exponents, st.floats(-8, 1))
def test_what_is_printed_reads_back_as_the_value(exponent, relative_exponent):
    value, stderr = 10**exponent, 10 ** (exponent + relative_exponent)
    assert read_back(display.with_error(value, stderr)) == pytest.approx([value, stderr], rel=0, abs=0.051 * stderr)


@given(exponents)
def test_the_total_error_stands_on_its_own(exponent):
    value = 10**exponent
    result = specimen("trap", values={"any": Value(value, 0.01 * value, (0, 0), 0.03 * value, "Hz")})
    assert float(display.total_error(result, "any")) == pytest.approx(0.03 * value, rel=0.051, abs=0)


@pytest.mark.parametrize(
    ("band", "text"),
    [
        ((24.4141, 49987.8), "24.4 to 49988"),
        ((0, 1.5e6), "0 to 1500000"),
        ((70561.03, 70561.52), "70561.03 to 70561.52"),
        ((50, 50), "50 to 50"),
    ],
)
def test_a_band_has_the_digits_that_it_needs(band, text):
    assert display.band_text(*band) == text


@pytest.mark.parametrize(
    ("probe", "name", "unit", "size"),
    [
        ("trap", "stiffness", "pN/nm", 1e-3),
        ("trap", "sensitivity", "nm/V", 1e-9),
        ("trap", "force_sensitivity", "pN/V", 1e-12),
        ("trap", "drag", "pN·s/µm", 1e-6),
        ("water", "stiffness", "N/m", 1),
        ("water", "quality_factor", "", 1),
    ],
)
def test_values_are_shown_in_the_fields_units(probe, name, unit, size):
    result = specimen(probe)
    value = result.values[name]
    assert display.shown(result, name) == (pytest.approx(value.value / size), pytest.approx(value.stderr / size), unit)


def test_values_that_have_units_of_their_own():
    values = {
        "sensitivity": Value(5e-7, 0, (0, 0), 0, "m/V"),
        "bead_diameter": Value(2.1e-6, 2e-8, (0, 0), 5e-8, "m"),
        "crosstalk": Value(0.052, 0.003, (0, 0), 0, "1"),
        "least_allan_deviation": Value(1e-3, 1e-4, (0, 0), 0, "V"),
    }
    assert display.rows(specimen("trap", values=values))[1:4] == [
        ("bead diameter", "2.100 ± 0.020 µm (± 0.050 in all)"),
        ("crosstalk", "5.20 ± 0.30 %"),
        ("least Allan deviation", "0.500 ± 0.050 nm"),
    ]


def test_a_value_of_an_unknown_kind_keeps_its_name_and_unit():
    result = specimen("trap", values={"heat_flux": Value(2.5, 0.1, (2.3, 2.7), 0.1, "W/m^2")})
    assert re.search(r"heat flux +2.50 ± 0.10 W/m²", str(result))


def test_a_failed_result_has_no_headline_and_says_why():
    result = specimen("no bead")
    assert (display.headline(result), display.time_to_target(result)) == (None, "")
    assert all(result.reasons[0].message in html.unescape(text) for text in (str(result), result._repr_html_()))


@pytest.mark.parametrize(("seconds", "text"), [(0, "1% reached"), (3.2, "1% in 4 s"), (None, "1% is out of reach")])
def test_time_to_target(seconds, text):
    assert display.time_to_target(specimen("trap", seconds_to_target=seconds)) == text


def test_jupyter_gets_users_text_escaped():
    text = f"{MARKUP}\x1b"
    values = {text: Value(1, 1, (0, 2), 1, text)}
    result = specimen("trap", channel=text, model=text, notes=[text], reasons=[Reason("a", text)], values=values)
    page = result._repr_html_()
    assert page.count(html.escape(MARKUP) + r"\x1b") == 6
    assert "<b>$" not in page
    assert "\x1b" not in page + str(result)


@given(st.floats(-25, 9), st.floats(-6, 1.3), st.integers(3, 9))
def test_an_axis_of_any_span_gets_a_few_ticks_that_read_differently(start, log_decades, most):
    low, high = 10**start, 10 ** (start + 10**log_decades)
    ticks = drawing.log_ticks(low, high, most)
    assert 1 <= len(ticks) <= most
    assert ticks[0] >= low * (1 - 1e-12) and ticks[-1] <= high * (1 + 1e-12)
    assert len(set(map(drawing.frequency_text, ticks))) == len(ticks)


def test_only_a_narrow_resonance_is_zoomed():
    narrow, *broad = (specimen(name) for name in ("high Q", "water", "trap"))
    assert drawing.zoom_hz(narrow, drawing.spectrum_curves(narrow)) == pytest.approx((7810, 8194), abs=40)
    assert not any(drawing.zoom_hz(result, drawing.spectrum_curves(result)) for result in broad)


def test_the_histogram_is_in_nanometres_and_as_wide_as_equipartition_says():
    result = specimen("trap")
    histogram = drawing.position_histogram(result)
    width_nm = np.sqrt(np.average(histogram.position**2, weights=histogram.counts))
    thermal_nm = 1e9 * np.sqrt(1.380649e-23 * 298.15 / result.values["stiffness"].value)
    with_the_tone = np.sqrt(1 + 0.5**2 / 2)
    assert (histogram.unit, width_nm) == ("nm", pytest.approx(thermal_nm * with_the_tone, rel=0.05))
