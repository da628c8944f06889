import datetime
import io
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livekappa.errors import InputError
from livekappa.formats.text import parse_table
from tests.formats.signals import COUNT, TIME, XY, X, Y, assert_is_the_recording, read_text, table

CLEAN = table(TIME, X, Y, header="Time (s),x (V),y (V)")
HEAD, BODY = CLEAN.split("\n", 1)
ROWS = BODY.splitlines(keepends=True)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def inserted(line, *places):
    return HEAD + "\n" + "".join((line + "\n") * (number in places) + row for number, row in enumerate(ROWS))


def stamped(form, start=datetime.datetime(2024, 3, 5, 23, 59, 59, 996000)):
    stamps = [format(start + datetime.timedelta(seconds=t), form) for t in TIME]
    return table(stamps, X, Y, header="Timestamp,x,y", formats=["%s", "%.7f", "%.7f"])


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "two tabs": CLEAN.replace(",", "\t\t"),
    "pipes": CLEAN.replace(",", " | "),
    "comma and space": CLEAN.replace(",", ", "),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": table(TIME, X, Y, header="      Time [s]    x [V]    y [V]", separator="", formats=["%15.7e"] * 3),
    "decimal comma": GERMAN,
    "decimal comma, tabs": GERMAN.replace(";", "\t"),
    "decimal comma, spaces": GERMAN.replace(";", " "),
    "decimal comma, quoted": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "double spaced": CLEAN.replace("\n", "\n\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "upper case": table(TIME * 1e3, X * 1e3, Y * 1e3, header="TIME (MS),X (MV),Y (MV)"),
    "suffix units": table(TIME * 1e6, X * 1e3, Y * 1e6, header="t_us,x_mV,y_uV"),
    "slash units": table(TIME * 1e9, X * 1e3, Y, header="t / ns,x / mV,y in volts"),
    "row of units": table(TIME * 1e3, X * 1e3, Y, header="Time,x,y\n(ms),(mV),(V)\n"),
    "title": "Bead 3, second try\n2024-03-05 12:00\n\n" + CLEAN,
    "title with commas": "Bead 3,,\n,,\n" + CLEAN,
    "number above": "700\n" + CLEAN,
    "excel hint": "sep=;\n" + GERMAN,
    "json": json.dumps({"gains": [1.5, 2.5] * 20, "by": "a, b"}, indent=1) + "\n" + CLEAN,
    "commented labels": "# made on Tuesday\n# " + CLEAN,
    "commented labels, other separator": "# t,x,y\n" + BODY.replace(",", " "),
    "comment below labels": HEAD + "\n# one, two, three\n" + BODY,
    "comments": inserted('# the "laser was bumped, at 1,2,3', 5, 300),
    "percent comments": inserted("% remark", 5, 300),
    "empty rows": inserted(",,", 0, 5, 300) + ",,\n\n",
    "repeated labels": inserted(HEAD, 300),
    "footer": CLEAN + "mean,0.001,0.5\nend of data\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "ragged": CLEAN.replace(ROWS[3], ROWS[3].rstrip() + ",bumped,3\n").replace(
        ROWS[400], ROWS[400].rstrip() + ",,,7\n"
    ),
    "text column": table(TIME, ["ok"] * COUNT, X, Y, header="t (s),state,x,y", formats=["%.7f", "%s", "%f", "%f"]),
    "pandas index": table(range(COUNT), TIME, X, Y, header=",time,x,y", formats=["%d"] + ["%.7f"] * 3),
    "r index": table(
        range(1, COUNT + 1), TIME, X, Y, header='"t" "x" "y"', separator=" ", formats=['"%d"'] + ["%.7f"] * 3
    ),
    "time last": table(X, Y, TIME, header="x,y,time"),
    "unicode minus": CLEAN.replace("-", "−"),
    "fortran": table(TIME, X, Y, header="t,x,y", formats=["%.7E"] * 3).replace("E", "D"),
    "unix time": table(TIME + 1.7e9, X, Y, header="timestamp,x,y"),
    "dates past midnight": stamped("%Y-%m-%dT%H:%M:%S.%f"),
    "american dates": stamped("%m/%d/%Y %I:%M:%S.%f %p"),
    "rate in a comment": table(X, Y, header="# Sample rate: 78.125 kHz\nx,y"),
    "rate with thousands": table(X, Y, header="Sampling Frequency (Hz): 78,125\nx,y"),
    "rate in a cell": table(X, Y, header="SAMPLERATE,78125\nx,y"),
    "rate among others": table(X, Y, header="# gain=2 fs=78125 user=me\nx,y"),
    "rate in a table": table(X, Y, header="gain,fs\n2,78125\nx,y"),
    "rate in json": table(X, Y, header='# {"daq": {"sample_rate_hz": 78125}}\nx,y'),
    "units in json": table(
        TIME * 1e3, X * 1e3, Y, header='{"units": {"t": "ms", "x": "mV"}, "z": {"unit": "nm"}}\nt,x,y'
    ),
    "units in comments": table(TIME * 1e6, X * 1e3, Y * 1e3, header="# unit: mV\n# time unit: us\nt,x,y"),
    "rate in a comment, time without a unit": table(TIME * 1e-3, X, Y, header="# fs: 78125\nt,x,y"),
    "across": "# bead 3\n"
    + "".join(",".join(row) + "\n" for row in zip(*(line.split(",") for line in CLEAN.splitlines()), strict=True)),
    "numbered labels": "# Column 1: time (ms)\n# Column 2: x (mV)\n# Column 3: y\n" + table(TIME * 1e3, X * 1e3, Y),
    "listed labels": table(X, Y * 1e3, TIME, header="# columns: x y t\n# units: V mV s\n#", separator=" "),
    "titles and units without the time's": table(TIME, X * 1e3, Y, header="ChannelTitle=,x,y\nUnitName=,mV,V"),
    "row of units with a blank": table(TIME * 1e3, X * 1e3, Y, header="Time,x,y\nms,mV,"),
    "hours": table(TIME / 3600, X, Y, header="Time (h),x,y", formats=["%.12e", "%f", "%f"]),
    "trailing minus": re.sub(r"-([\d.]+)", r"\1-", CLEAN),
    "rate in words": table(X, Y, header="Sample rate: 78125 samples per second\nx,y"),
    "rate, and stamps in whole milliseconds": table(
        np.floor(TIME * 1e3), X, Y, header="Sampling rate: 78125\nt (ms),x,y"
    ),
    "joined units": table(TIME * 1e3, X, Y, header="TimeMs,x,y"),
    "unknown units": table(TIME * 1e3, X, Y, header="Time,x,y\nms,g,mA"),
    "rate in a sentence": table(X, Y, header="# Recorded at 78125 Hz\nx,y"),
    "rate in kilohertz with a comma": table(X, Y, header="Sample rate (kHz): 78,125\nx,y"),
    "interval": table(X, Y, header="dt = 12,8 µs\nx;y", separator=";"),
    "rate in a column": table(X, Y, [78125] * COUNT, header="x,y,sample rate [Hz]"),
    "rate beside": table(X, Y, header="x,y").replace(f"{Y[0]:.7f}\n", f"{Y[0]:.7f},,sample rate,78125\n", 1),
    "blank line without time": table(X, Y, header="# fs: 78125\nx,y").replace(f"{Y[99]:.7f}\n", f"{Y[99]:.7f}\n\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_recording(tmp_path, spelling):
    assert_is_the_recording(read_text(tmp_path, SPELLINGS[spelling]), channels=["x", "y"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    text = table(TIME * 1e6, X * 1e6, Y * 1e6, header="Temperature: 21 °C\nt (µs),x (µm),y (µV)")
    samples = read_text(tmp_path, text, encoding=encoding)
    assert_is_the_recording(samples)
    assert samples.units == ("m", "V")
    assert samples.settings["probe"] == {"temperature_c": 21}


@pytest.mark.parametrize(("label", "encoding"), [("x (μV)", "utf-8"), ("x (µV)", "utf-8"), ("x (µV)", "cp1252")])
def test_one_symbol_in_a_short_file_is_enough_to_tell_its_encoding(tmp_path, label, encoding):
    samples = read_text(tmp_path, table(TIME[:20], X[:20] * 1e6, header=f"t (s),{label}"), encoding=encoding)
    np.testing.assert_allclose(samples.to_array()[0], X[:20], rtol=1e-4)


@given(
    separator=st.sampled_from([",", ";", "\t", " ", "   "]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    form=st.sampled_from(["%r", "%.6f", "%.8e", "%+.5E", "%g"]),
    decimal_comma=st.booleans(),
    width=st.integers(1, 4),
    scale=st.sampled_from([1e-9, 1e-3, 1.0, 1e4]),
    title=st.sampled_from(["", "# a remark\n", "Trap 2\n\n"]),
)
def test_any_dialect_gives_back_its_numbers(separator, line_end, form, decimal_comma, width, scale, title):
    values = np.random.default_rng(width).normal(0, scale, (width, 60)).tolist()
    body = table(*values, separator=separator, formats=[form] * width)
    body = body.replace(".", ",") if decimal_comma and separator != "," else body
    sheet = parse_table(io.StringIO((title + body).replace("\n", line_end), None))
    expected = [[float(form % value) for value in column] for column in values]
    np.testing.assert_allclose([column.values for column in sheet.columns], expected, rtol=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        table(X),
        table(X, header="0"),
        table(X).replace(".", ","),
        table(X, header="# time series of one bead"),
        table(X).replace("\n", "\n\n"),
    ],
)
def test_one_column(tmp_path, text):
    assert_is_the_recording(read_text(tmp_path, text, sample_rate_hz=78125), X)


def test_two_columns_of_counts_are_not_a_decimal_comma(tmp_path):
    counts = (XY * 200 + 512).round()
    assert_is_the_recording(read_text(tmp_path, table(*counts, formats=["%d"] * 2), sample_rate_hz=78125), counts)


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_thousands_separators(tmp_path, marks):
    values = (X * 2e4).round(1)
    cells = [f"{value:,.1f}".translate(str.maketrans(",.", marks)) for value in values]
    text = table(range(COUNT), cells, header="n;x", separator=";", formats=["%d", "%s"])
    assert_is_the_recording(read_text(tmp_path, text, sample_rate_hz=78125), values)


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#N/A", "#DIV/0!", "inf", "overload", "-"])
@pytest.mark.parametrize("columns", [(X,), (X, Y), (TIME, X)], ids=["alone", "first", "timed"])
def test_a_missing_sample_is_a_gap(tmp_path, cell, columns):
    signal = int(columns[0] is TIME)
    rows = [row.split(",") for row in table(*columns).splitlines()]
    rows[200][signal] = cell
    samples = read_text(tmp_path, "".join(",".join(row) + "\n" for row in rows), sample_rate_hz=78125)
    np.testing.assert_allclose(samples.to_array()[0], np.where(np.arange(COUNT) == 200, np.nan, X), atol=1e-12)
    assert any("gap" in note for note in samples.notes)


def test_a_blank_cell_in_spaced_text_does_not_shift_its_row(tmp_path):
    text = table(TIME, X, Y, separator="  ").replace(f"{X[200]:.7f}", " " * 9)
    assert_is_the_recording(read_text(tmp_path, text), np.where(np.arange(COUNT) == 200, np.nan, XY))


def test_missing_rows_are_a_gap(tmp_path):
    samples = read_text(tmp_path, HEAD + "\n" + "".join(ROWS[:300] + ROWS[350:]))
    assert [(block.first_sample, block.samples.shape[1]) for block in samples.blocks(0, COUNT)] == [
        (0, 300),
        (350, 350),
    ]
    assert "50 sample(s) are missing, in 1 gap(s)." in samples.notes


@pytest.mark.parametrize("cut", [2, 5, 14, 20])
def test_a_cut_last_row_is_left_out(tmp_path, cut):
    samples = read_text(tmp_path, table(TIME, X, Y * 1e-3, header="t,x,y", formats=["%.7e"] * 3)[:-cut])
    assert_is_the_recording(samples, [X[:-1], Y[:-1] * 1e-3])
    assert any("truncated" in note for note in samples.notes)


def labview(body, x_columns="One", interval="1.280000E-5", labels="X_Value\tx\ty\tComment", units="Volts\tmV"):
    segment = (
        f"\t\nChannels\t2\t\t\nSamples\t700\t700\t\nDate\t2024/03/05\t2024/03/05\t\nTime\t10:45:47.03\t10:45:47.03\t\n"
        f"Y_Unit_Label\t{units}\t\nX_Dimension\tTime\tTime\t\nX0\t0.0E+0\t0.0E+0\t\n"
        f"Delta_X\t{interval}\t{interval}\t\n***End_of_Header***\t\t\t\n{labels}\n"
    )
    head = f"LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nX_Columns\t{x_columns}\n***End_of_Header***\t\n"
    return head + segment + body.replace("SEGMENT\n", segment)


TIMED = table(TIME, X, Y * 1e3, separator="\t", formats=["%.6f"] * 3)
UNTIMED = table([""] * COUNT, X, Y * 1e3, separator="\t", formats=["%s", "%.6f", "%.6f"])
LABVIEW = {
    "one time column": labview(TIMED),
    "no time column": labview(UNTIMED, "No"),
    "a time column each": labview(
        table(TIME, X, TIME, Y * 1e3, separator="\t"),
        "Multi",
        labels="X_Value\tx\tX_Value\ty\tComment",
        units="V\t\tmV",
    ).replace("E-5\t1.28", "E-5\t\t1.28"),
    "rounded interval": labview(TIMED, interval="0.000013"),
    "decimal comma": labview(UNTIMED, "No").replace(".", ","),
    "commas": labview(TIMED).replace("\t", ","),
    "segments": labview(TIMED.replace(f"{TIME[400]:.6f}\t", f"SEGMENT\n{TIME[400]:.6f}\t", 1)),
    "comment": labview(TIMED.replace("\n", "\tfirst row\n", 1)),
}


@pytest.mark.parametrize("layout", LABVIEW)
def test_labview(tmp_path, layout):
    assert_is_the_recording(read_text(tmp_path, LABVIEW[layout], name="data.lvm"), channels=["x", "y"])


def test_labview_spectrum_without_an_axis(tmp_path):
    text = labview(UNTIMED.replace("-", ""), "No", "2.5", units="V^2/Hz\tV^2/Hz").replace(
        "\tTime\tTime", "\tFrequency" * 2
    )
    np.testing.assert_array_equal(read_text(tmp_path, text).frequency_hz, 2.5 * np.arange(COUNT))


@pytest.mark.parametrize(
    "header",
    [
        "LECROY,123,Waveform\nSegments,1,SegmentSize,700\nSegment,TrigTime,Since\n#1,5-Mar-2024 12:00:00,0\nTime,Ampl",
        "x-axis,1\nsecond,Volt",
    ],
)
def test_oscilloscopes_with_a_time_column(tmp_path, header):
    assert_is_the_recording(read_text(tmp_path, table(TIME - 0.004, X, header=header)), X)


def test_an_oscilloscope_with_its_interval_beside_the_units(tmp_path):
    header = "X,CH1,Start,Increment,\nSequence,Volt,-6.0e-03,1.28e-05"
    assert_is_the_recording(read_text(tmp_path, table(range(COUNT), X, header=header, formats=["%d", "%f,"])), X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEAD + "\n", "no (table|rows) of numbers"),
        ("Dear diary,\n" * 50, "no rows of numbers"),
        (HEAD + "\n" + "".join(ROWS[:5]), "fewer than 16 rows.*truncated"),
        (table(X, Y, header="x,y"), "--sample-rate-hz"),
        (table(TIME * 1e3, X, header="time,x"), "no known unit; give --time-unit"),
        (table(X, Y, header="# fs: 100\n# fs: 200\nx,y"), "100 and 200 Hz; give --sample-rate-hz"),
        ("fs: 78,125 Hz\n" + table(X).replace(".", ","), "78.125 and 78125 Hz; give --sample-rate-hz"),
        (labview(UNTIMED, "No", "0.000013"), "no exact sample rate"),
        (table(TIME, X, header="t,x", formats=["%.7f", "%f V"]), "column 2 has a unit in each cell"),
        (table(TIME, X, header="t,x").replace("10\n", "10x\n"), "cells of column 2 are not numbers"),
        ((",".join(["0.5"] * 1100) + "\n") * 1100, "1100 columns"),
        ("\0\1\2" * 100, "format is not known"),
        (table(TIME, X, header="Time (ticks),x"), "no known unit; give --time-unit"),
        (table(45_000 + TIME / 86_400, X, header="Time,x", formats=["%.14f", "%f"]), "no known unit"),
        (table(X, header="dt: 10\nx"), "give --sample-rate-hz"),
        (labview(table(range(COUNT), X, Y, separator="\t"), interval="1.000000"), "give --sample-rate-hz"),
        (table(TIME, X, header="t (s),x") + table(np.arange(COUNT) * 10, Y, header="f,psd"), "change their pace"),
        (table(TIME.repeat(2), [1, 2] * COUNT, XY.T.ravel(), header="t (s),channel,value"), "take turns"),
        (json.dumps({"x": X.tolist(), "y": Y.tolist()}), "JSON"),
    ],
    ids=range(20),
)
def test_what_cannot_be_read_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"data\.csv: .*{message}"):
        read_text(tmp_path, text)


def test_row_numbers_give_way_to_time_stamps_and_frame_numbers(tmp_path):
    assert_is_the_recording(read_text(tmp_path, table(range(COUNT), TIME, X)), X)
    frames = np.delete(np.arange(COUNT + 2), [300, 301])
    assert read_text(tmp_path, table(range(COUNT), X, frames, header=",x,frame"), sample_rate_hz=9).span() == (0, 702)


def test_an_oscilloscope_with_its_settings_left_of_the_data(tmp_path):
    settings = ["Record Length,7.0e+02", "Sample Interval,1.28e-05", ",", "Vertical Units,V", "Horizontal Units,s"]
    left = settings + [","] * (COUNT - len(settings))
    assert_is_the_recording(read_text(tmp_path, table(left, TIME, X, formats=["%s,", "%17.12f", "%10.6f,"])), X)


def test_a_stated_time_unit_settles_it(tmp_path):
    assert_is_the_recording(read_text(tmp_path, table(TIME * 1e3, X, header="time,x"), time_unit="ms"), X)


def test_a_table_longer_than_the_head_that_is_examined(tmp_path):
    values = np.tile(X, 100)
    rows = table(np.arange(len(values)) / 78125, values, header="t (s),x").splitlines(keepends=True)
    rows.insert(65_000, "# a late remark\n")
    assert_is_the_recording(read_text(tmp_path, "".join(rows)), values)
