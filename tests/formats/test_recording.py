import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from nptdms import RootObject, TdmsFile, TdmsWriter

from livekappa.dsp.blocks import Block
from livekappa.errors import InputError
from livekappa.formats.readers import read
from livekappa.formats.recording import RecordingWriter
from tests.formats.signals import RATE, XY

SETTINGS = {"probe": {"kind": "trap", "bead_diameter_um": 1.0}, "channels": {"it's/y": {"axial": True}}}
START = 2**33
PLACES = [(START, 0, 200), (START + 200, 200, 300), (START + 350, 300, 500), (START + 550, 500, 700)]


@pytest.fixture
def recording(tmp_path):
    with RecordingWriter(tmp_path / "run.tdms", RATE, ["x", "it's/y"], ["V", "m"], (-5, 5), SETTINGS) as writer:
        for first_sample, start, stop in PLACES:
            writer.write(Block(first_sample, XY[:, start:stop]))
            writer.write(Block(0, XY[:, :0]))
    return tmp_path / "run.tdms"


def test_it_reads_back_exactly_with_its_gap_and_settings(recording):
    samples = read(recording)
    assert (samples.channels, samples.units, samples.limits) == (("x", "it's/y"), ("V", "m"), (-5, 5))
    assert (samples.sample_rate_hz, samples.settings, samples.span()) == (RATE, SETTINGS, (START, START + 750))
    np.testing.assert_array_equal(samples.to_array(), np.insert(XY, [300] * 50, np.nan, axis=1))
    assert [block.first_sample - START for block in samples.blocks(START + 299, START + 351)] == [299, 350]
    assert read(recording, "X").channels == ("x",)


def test_other_programs_find_one_group_for_each_stretch(recording):
    first, second = TdmsFile.read(recording).groups()
    np.testing.assert_array_equal(second["x"][:], XY[0, 300:])
    assert first["x"].properties["wf_increment"] == 1 / RATE
    assert second["x"].time_track()[0] == pytest.approx(350 / RATE)


def test_it_opens_wherever_it_is_cut(recording):
    whole, lengths = recording.read_bytes(), []
    for size in range(3900, len(whole), 61):
        recording.write_bytes(whole[:size])
        with read(recording) as samples:
            values = np.hstack([block.samples for block in samples.blocks(*samples.span())])
        np.testing.assert_array_equal(values, XY[:, : values.shape[1]])
        lengths.append(values.shape[1])
    assert lengths == sorted(lengths)
    assert lengths[0] >= 150 and lengths[-1] >= 690


def test_it_opens_after_a_power_cut_has_left_zeros(recording):
    recording.write_bytes(recording.read_bytes() + bytes(4096))
    assert read(recording).span() == (START, START + 750)


def test_each_block_can_be_read_before_the_file_is_closed(tmp_path):
    with RecordingWriter(tmp_path / "run.tdms", RATE, ["x", "y"]) as writer:
        with pytest.raises(InputError, match="no samples"):
            read(tmp_path / "run.tdms")
        writer.write(Block(0, XY[:, :20]))
        writer.write_settings(SETTINGS)
        with read(tmp_path / "run.tdms") as samples:
            assert (samples.span(), samples.settings) == ((0, 20), SETTINGS)


def test_it_never_overwrites(recording):
    before = recording.read_bytes()
    with pytest.raises(InputError, match="exists already"):
        RecordingWriter(recording, RATE, ["x"])
    assert recording.read_bytes() == before


def test_a_later_format_is_refused(recording):
    with TdmsWriter(recording, mode="a") as writer:
        writer.write_segment([RootObject({"livekappa_format": 2})])
    with pytest.raises(InputError, match="newer livekappa"):
        read(recording)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_raises_its_own_error_and_leaves_a_readable_file(tmp_path):
    code = """
import resource, sys, numpy
from livekappa.dsp.blocks import Block
from livekappa.formats.recording import RecordingWriter
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    RecordingWriter(sys.argv[1], 1000, ["x"]).write(Block(0, numpy.ones((1, 10_000))))
except OSError as error:
    sys.exit(error.errno)
"""
    assert subprocess.run([sys.executable, "-B", "-c", code, tmp_path / "run.tdms"]).returncode == errno.EFBIG
    assert 6000 < read(tmp_path / "run.tdms").span()[1] < 6250
