import struct
import zlib
from itertools import pairwise
from typing import get_args

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from livekappa.errors import InputError
from livekappa.formats.wire import WireLayout, codec_for
from livekappa.formats.wire.layout import SampleType

FORMATS = ["frames", "cobs", "lines", "raw"]


def layout(**settings):
    return WireLayout.parse({"sample_rate_hz": 1000, "volts_per_count": 1} | settings)


def decode(wire, data, cuts=(), from_start=True, idling=False):
    """Runs as (lost, rows), with those that follow on without a gap joined."""
    codec, merged = codec_for(wire, from_start), []
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    for piece in [*(data[start:stop] for start, stop in pairwise(edges)), b""]:
        for run in codec.decode(piece) + (codec.decode(b"") if idling else []):
            assert len(run.counts)
            if run.lost != 0 or not merged:
                merged.append((run.lost, []))
            merged[-1][1].extend(run.counts.tolist())
    return merged


def thermal(seed, count, channels=1, sigma=1000):
    noise = np.random.default_rng(seed).standard_normal((count, channels))
    return np.rint(lfilter([sigma * (1 - 0.97**2) ** 0.5], [1, -0.97], noise, axis=0))


@st.composite
def layouts(draw):
    channels = [f"c{number}" for number in range(draw(st.integers(1, 4)))]
    table = {"format": draw(st.sampled_from(FORMATS)), "channels": channels}
    table["sample_type"] = draw(st.sampled_from(get_args(SampleType)))
    if table["format"] == "frames":
        table["sync"] = draw(st.sampled_from(["AA BB", "00", "7e7e7e", "0xAA, 0xAA"]))
        table["counter_bytes"] = draw(st.sampled_from([0, 1, 2, 4]))
        table["checksum"] = draw(st.booleans())
        table["byte_order"] = draw(st.sampled_from(["little", "big"]))
        fixed = [{"payload_bytes": count * layout(**table).sample_bytes} for count in (1, 20)]
        table |= draw(st.sampled_from([{"length_bytes": 1}, {"length_bytes": 2}, *fixed]))
    return layout(**table)


cut_lists = st.lists(st.integers(0, 10**6), max_size=20)
seeds = st.integers(0, 10**6)


@hypothesis.settings(max_examples=200)
@given(wire=layouts(), cuts=cut_lists, seed=seeds, mean=st.integers(0, 200), idling=st.booleans())
def test_any_layout_survives_any_cutting(wire, cuts, seed, mean, idling):
    counts = wire.to_counts(thermal(seed, 600, len(wire.channels), sigma=30).T + mean)
    encoder = codec_for(wire)
    data = encoder.encode(counts[:77]) + encoder.encode(counts[77:77]) + encoder.encode(counts[77:])
    assert decode(wire, data, cuts, idling=idling) == [(0, counts.tolist())]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("idling", [False, True])
def test_one_byte_at_a_time(name, idling):
    wire = layout(format=name, channels=["x", "y"])
    counts = wire.to_counts(thermal(0, 200, 2).T)
    data = codec_for(wire).encode(counts)
    assert decode(wire, data, range(len(data)), idling=idling) == [(0, counts.tolist())]


@given(wire=layouts(), noise=st.lists(st.binary(max_size=300) | st.sampled_from([b"\xaa\xbb", b"\0", b"\n1", b","])))
def test_noise_never_crashes_a_decoder(wire, noise):
    codec = codec_for(wire)
    for piece in noise:
        for run in codec.decode(piece):
            assert wire.to_volts(run.counts).shape == (len(wire.channels), len(run.counts))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("pattern", [b"7", b"\xaa\xbb\xfe", b"1 ", b" ", b"a ", b"\n", b"\0", b">x:1\n"])
def test_endless_junk_takes_bounded_memory(name, pattern):
    codec = codec_for(layout(format=name, channels=["x", "y"]))
    for _ in range(8):
        codec.decode(pattern * (2**15 // len(pattern)))
    assert len(codec._pending) < 70_000


def damaged(data, random, kinds=("flip", "drop", "insert")):
    """Damage at places that are more than a frame apart, and clear of the ends."""
    data = bytearray(data)
    for place in range(len(data) - 3000, 1000, -2000):
        place += random.integers(500)
        match random.choice(kinds):
            case "flip":
                data[place] ^= random.integers(1, 256)
            case "drop":
                del data[place : place + random.integers(1, 60)]
            case "insert":
                data[place:place] = random.bytes(random.integers(1, 60))
    return bytes(data)


@pytest.mark.parametrize(
    "settings",
    [{"format": "cobs"}, {"payload_bytes": 200, "checksum": True, "counter_bytes": 2}, {"checksum": True}],
    ids=["cobs", "counted frames", "summed frames"],
)
@given(seed=seeds, cuts=cut_lists)
def test_no_damaged_sample_is_used_and_losses_are_counted(settings, seed, cuts):
    wire = layout(**settings)
    data = damaged(codec_for(wire).encode(np.arange(10_000)[:, None]), np.random.default_rng(seed))
    runs, expected = decode(wire, data, cuts), 0
    for lost, rows in runs:
        assert lost is not None or not codec_for(wire).counts_losses
        first = rows[0][0] if lost is None else expected + lost
        assert np.array_equal(np.ravel(rows), np.arange(first, first + len(rows)))
        expected = first + len(rows)
    assert expected == 10_000
    assert len(runs) > 5
    assert sum(len(rows) for _, rows in runs) > 7000


@given(seed=seeds, cuts=cut_lists)
def test_frames_without_a_checksum_still_notice_a_change_of_length(seed, cuts):
    wire = layout()
    data = damaged(codec_for(wire).encode(np.arange(10_000)[:, None]), np.random.default_rng(seed), ("drop", "insert"))
    runs = decode(wire, data, cuts)
    assert all((np.diff(np.ravel(rows)) == 1).all() for _, rows in runs)
    assert runs[-1][1][-1] == [9999]


def test_frames_as_serialplot_reads_them():
    assert decode(layout(channels=["x", "y"]), bytes.fromhex("aabb 04 0100 feff  aabb 08 0300 0400 0500 0600")) == [
        (0, [[1, -2], [3, 4], [5, 6]])
    ]
    summed = layout(length_bytes=2, byte_order="big", checksum=True, sample_type="uint16")
    assert decode(summed, bytes.fromhex("aabb 0004 ff01 0203 05")) == [(0, [[0xFF01], [0x0203]])]
    assert decode(layout(payload_bytes=4, sample_type="float32", sync="7e"), b"~" + struct.pack("<f", 1.5)) == [
        (0, [[1.5]])
    ]


def test_a_frame_inside_a_frames_samples_is_not_believed():
    inner = bytes.fromhex("aabb 02 0700 aabb 02 0800 aabb")
    data = (b"\xaa\xbb\x0c" + inner) * 3
    assert decode(layout(), data, range(len(data))) == [(0, np.frombuffer(inner * 3, "<i2")[:, None].tolist())]


def test_a_frame_counter_wraps_and_counts_whole_missing_frames():
    data = bytes.fromhex("aabb fe 0100 0200  aabb ff 0300 0400  aabb 00 0500 0600  aabb 03 0b00 0c00")
    assert decode(layout(payload_bytes=4, counter_bytes=1), data) == [
        (0, [[1], [2], [3], [4], [5], [6]]),
        (4, [[11], [12]]),
    ]
    assert decode(layout(counter_bytes=1), bytes.fromhex("aabb 02 00 0100  aabb 02 02 0300"))[1] == (None, [[3]])


def packet(samples, index=0, version=1, type_code=3, channels=1, rate_hz=1000):
    """A cobs packet made from the manual's description alone."""
    body = struct.pack(f"<BBBBfI{len(samples)}h", version, type_code, channels, 0, rate_hz, index, *samples)
    body += struct.pack("<I", zlib.crc32(body))
    return b"".join(bytes([len(part) + 1]) + part for part in body.split(b"\0")) + b"\0"


def test_cobs_index_wraps_jumps_and_restarts():
    data = packet([1, 2], 2**32 - 2) + b"noise\0\0" + packet([3], 0) + packet([9], 6) + packet([1], 0)
    assert decode(layout(format="cobs"), data) == [(0, [[1], [2], [3]]), (5, [[9]]), (None, [[1]])]
    assert codec_for(layout(format="cobs")).encode(np.array([[1], [0], [-3]])) == packet([1, 0, -3])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"type_code": 4}, "set sample_type = 'uint16'"),
        ({"type_code": 99}, "sample type 99"),
        ({"channels": 3}, "sends 3 channels"),
        ({"samples": [1]}, "2 bytes of samples"),
    ],
)
def test_cobs_names_a_setting_that_disagrees(fields, message):
    with pytest.raises(InputError, match=message):
        decode(layout(format="cobs", channels=["x", "y"]), packet(**{"samples": [1, 2], "channels": 2} | fields))


@pytest.mark.parametrize(("rate_hz", "doubted"), [(1000.01, False), (1002, True), (float("nan"), True)])
def test_cobs_doubts_a_rate_that_the_device_contradicts(rate_hz, doubted):
    codec = codec_for(layout(format="cobs"))
    assert codec.decode(packet([1], rate_hz=rate_hz))
    assert (codec.doubt is not None) == doubted


@pytest.mark.parametrize(
    "text",
    [
        "1,-2.5\n30,4\n",
        "1\t-2.5\r\n30\t4\r\n",
        "  1   -2.50 \r+3E1 4.\r",
        "1; -2.5;\n\n30 , .4e1,\n",
        "x:1,y:-2.5\nX: 30\tY: 4\n",
        ">x:1\n>y:-2.5\n>x:30\n>y:4\n",
        ">x:1\r\n>temperature:25\r\n>y:-2.5\r\nhello\r\n>x:30\r\n>y:4\r\n",
        "x,y\nADC ready at 1000 Hz\n1,-2.5\n# 7,7\n[12.5] battery 3,7\nt:5,u:6\nTempérature 25°\n30,4\n5,",
    ],
)
@pytest.mark.parametrize("cuts", [(), range(200)])
def test_lines_as_boards_print_them(text, cuts):
    assert decode(layout(format="lines", channels=["x", "y"]), text.encode(), cuts) == [(0, [[1, -2.5], [30, 4]])]


@pytest.mark.parametrize(
    "bad",
    [b"5", b"5,6,7", b"5,6x", b"5,nan", b"ovf,6", b"5,\xff6", b"5.5.5,6", b"5,-", b"x:5,y:oops", b">y:6", b"5,,6"],
)
@pytest.mark.parametrize("cuts", [(), range(200)])
def test_a_damaged_line_is_a_gap(bad, cuts):
    wire = layout(format="lines", channels=["x", "y"])
    assert decode(wire, b"1,2\n" + bad + b"\n3,4\n", cuts) == [(0, [[1, 2]]), (None, [[3, 4]])]


def test_the_first_line_is_trusted_only_if_its_start_was_seen():
    assert decode(layout(format="lines"), b"23\n456\n", from_start=False) == [(0, [[456]])]


def test_labels_may_hold_digits_and_each_other():
    wire = layout(format="lines", channels=["1", "A1", "µ 2"])
    assert decode(wire, "1:5,a1:6,µ 2:7\n".encode()) == [(0, [[5, 6, 7]])]


def test_whole_numbers_are_not_taken_for_volts():
    codec = codec_for(layout(format="lines", volts_per_count=None))
    codec.decode(b"512\n498\n")
    assert "volts_per_count" in codec.doubt
    codec.decode(b"0.5\n")
    codec.decode(b"1\n")
    assert codec.doubt is None


def test_an_overlong_line_is_dropped_whole():
    data = b"1\n" + b" " * 5000 + b"2\n3\n"
    assert decode(layout(format="lines"), data, [5002]) == [(0, [[1]]), (None, [[3]])]


@pytest.mark.parametrize(
    ("sample_type", "sigma", "mean"), [("int16", 1000, 0), ("uint16", 100, 2048), ("int32", 1e5, 0), ("float32", 1, 9)]
)
@given(seed=seeds)
def test_raw_finds_its_place_after_a_dropped_byte(sample_type, sigma, mean, seed):
    wire = layout(format="raw", sample_type=sample_type)
    counts = (mean + thermal(seed, 6000, sigma=1e6) * sigma / 1e6).astype(wire.dtype)
    data = counts.tobytes()
    data = data[:4000] + data[4001:]
    runs = decode(wire, data, range(0, len(data), 1000))
    assert runs[0] == (0, counts[: 4000 // wire.sample_bytes].tolist())
    assert runs[-1][0] is None
    assert runs[-1][1][-2000:] == counts[-2000:].tolist()


@pytest.mark.parametrize("step", [1, 16, 256], ids=["16 bits", "12 bits, left-justified", "8 bits, left-justified"])
@given(seed=seeds, sigma=st.floats(1, 8000), smooth=st.booleans())
def test_raw_never_moves_a_stream_that_is_aligned(step, seed, sigma, smooth):
    wire = layout(format="raw")
    signal = thermal(seed, 3000, sigma=sigma) if smooth else np.random.default_rng(seed).normal(0, sigma, (3000, 1))
    counts = (np.clip(signal, -32000, 32000) // step * step).astype(wire.dtype)
    assert decode(wire, counts.tobytes(), range(0, 6000, 300)) == [(0, counts.tolist())]


def test_raw_channels_are_doubted_when_their_order_is_unknown():
    wire = layout(format="raw", channels=["x", "y"])
    assert "swapped" in codec_for(wire, from_start=False).doubt
    assert codec_for(layout(format="raw"), from_start=False).doubt is None
    codec, data = codec_for(wire), wire.to_counts(thermal(0, 1000, 2).T).tobytes()
    codec.decode(data[:2000])
    assert codec.doubt is None
    codec.decode(data[2001:])
    assert "swapped" in codec.doubt


def test_counts_become_volts():
    wire = layout(sample_type="uint16", volts_per_count=-0.5, zero_count=2048, count_range=[0, 4095])
    assert wire.to_volts(np.array([[0, 2050]], np.uint16)).tolist() == [[1024], [-1]]
    assert wire.limits_v == (-1023.5, 1024)
    assert layout(sample_type="int8").limits_v == (-128, 127)
    assert layout(format="lines", volts_per_count=None).limits_v is None
    assert np.isnan(layout(sample_type="float32").to_volts(np.array([[np.inf]], np.float32))).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"volts_per_count": None}, "give volts_per_count"),
        ({"volts_per_count": 0}, "give volts_per_count"),
        ({"channels": ["x", "x"]}, "name of its own"),
        ({"count_range": [5, 0]}, "lower count first"),
        ({"sync": "AAB"}, "hexadecimal"),
        ({"sync": ""}, "hexadecimal"),
        ({"payload_bytes": 3}, "whole number of samples"),
        ({"payload_bytes": 4, "length_bytes": 2}, "or payload_bytes"),
        ({"channels": list(map(str, range(64))), "sample_type": "int32"}, "length_bytes = 2"),
        ({"format": "raw", "byte_order": "big"}, "byte_order applies only to"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        layout(**settings)
