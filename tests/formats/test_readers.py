import pickle
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.io.wavfile
import soundfile
from nptdms import ChannelObject, TdmsWriter

from livekappa.errors import InputError
from livekappa.formats.readers import read
from tests.formats.signals import COUNT, RATE, TIME, XY, X, Y, assert_is_the_recording


def save_npy(path, x, y, arrange=np.array):
    with path.open("wb") as file:
        np.save(file, arrange([np.arange(len(x)) / RATE, x, y]))


def save_npz(path, x, y, save=np.savez):
    with path.open("wb") as file:
        save(file, data=np.array([x * 1e3, y]), units=["mV", "V"], fs=RATE, remark="bead 3")


def save_hdf5(path, x, y):
    with h5py.File(path, "w") as file:
        file["settings/sample_rate"] = RATE
        file.create_dataset("run/x", data=x * 1e3, chunks=True).attrs["units"] = "mV"
        file["run/y"] = y
        file["image"] = np.zeros((3, 4, 5))
        file["slow"] = np.random.default_rng(0).random(20)


def save_hdf5_table(path, x, y):
    with h5py.File(path, "w") as file:
        file["data"] = np.column_stack([x, y])
        file["data"].attrs.update({"columns": ["x", "y"], "dt": 1 / RATE})


def save_mat73(path, x, y):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["x"], file["y"], file["Fs"] = x[None] * 1e3, y[:, None] * 1e3, [[RATE]]
        file["units"] = np.array([[ord("m")], [ord("V")]], np.uint16)
        file["units"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_tdms(path, x, y, size=None, properties=None):
    size = size or len(x)
    properties = {"wf_increment": 1 / RATE, "unit_string": "Volts"} | (properties or {})
    with TdmsWriter(path) as writer:
        for start in range(0, len(x), size):
            parts = {"x": x[start : start + size], "y": y[start : start + size]}
            writer.write_segment([ChannelObject("run", name, values, properties) for name, values in parts.items()])


def save_scaled_tdms(path, x, y):
    scale = {"Scale_Type": "Linear", "Linear_Slope": 1e-6, "Linear_Y_Intercept": 0.0}
    properties = {"NI_Number_Of_Scales": 1} | {f"NI_Scale[0]_{key}": value for key, value in scale.items()}
    save_tdms(path, *(np.round([x * 1e6, y * 1e6]).astype(np.int32)), len(x) * 6 // 7, properties)


def save_xlsx(path, x, y):
    book = openpyxl.Workbook()
    book.active.append(["Bead diameter (µm)", 4.4])
    page = book.create_sheet("data")
    for row in [["Trap 2"], [], ["t (ms)", "x", "y"], *np.column_stack([TIME * 1e3, x, y]).tolist()]:
        page.append(row)
    book.save(path)


STREAMING = {
    "npy": save_npy,
    "npy in columns": lambda path, x, y: save_npy(path, x, y, np.column_stack),
    "npy in Fortran order": lambda path, x, y: save_npy(path, x, y, lambda rows: np.asfortranarray(rows, ">f8")),
    "npy of records": lambda path, x, y: save_npy(path, x, y, lambda rows: np.rec.fromarrays(rows, names="t,x,y")),
    "npz": save_npz,
    "hdf5": save_hdf5,
    "hdf5 table": save_hdf5_table,
    "mat 7.3": save_mat73,
    "tdms": save_tdms,
    "tdms in segments": lambda path, x, y: save_tdms(path, x, y, len(x) // 11),
    "scaled tdms": save_scaled_tdms,
    "wav": lambda path, x, y: scipy.io.wavfile.write(path, int(RATE), np.column_stack([x, y])),
}
SAVERS = STREAMING | {
    "compressed npz": lambda path, x, y: save_npz(path, x, y, np.savez_compressed),
    "mat": lambda path, x, y: scipy.io.savemat(path, {"t": TIME, "x": x, "y": y, "unit": "V"}, appendmat=False),
    "mat struct": lambda path, x, y: scipy.io.savemat(path, {"run": {"x": x, "y": y, "fs": RATE}}, appendmat=False),
    "mat cells": lambda path, x, y: scipy.io.savemat(
        path, {"data": np.array([x, np.append(y, 0)], object), "fs": RATE}, appendmat=False
    ),
    "xlsx": save_xlsx,
}


@pytest.mark.parametrize("kind", SAVERS)
def test_every_format_gives_the_same_recording_whatever_its_name(tmp_path, kind):
    SAVERS[kind](tmp_path / "data.bin", X, Y)
    with read(tmp_path / "data.bin") as samples:
        assert_is_the_recording(samples)
        assert samples.units == ("V", "V")
        [(first, block)] = samples.blocks(123, 456)
        assert first == 123
        np.testing.assert_allclose(block, XY[:, 123:456], atol=1e-12)


@pytest.mark.parametrize("kind", ["npy in columns", "npz", "hdf5", "tdms", "scaled tdms", "wav"])
def test_binary_files_stream(tmp_path, kind):
    signal = np.tile(X, 7000)  # 39 MB a channel
    STREAMING[kind](tmp_path / "data.bin", signal, signal)
    tracemalloc.start()
    with read(tmp_path / "data.bin") as samples:
        total = sum(block.samples[1].sum() for block in samples.blocks(*samples.span()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (tmp_path / "data.bin").unlink()
    assert total == pytest.approx(signal.sum())
    assert peak < 55e6


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.parametrize("kept", [0.02, 0.6])
def test_a_truncated_file_says_so(tmp_path, kind, kept):
    path = tmp_path / "data.bin"
    SAVERS[kind](path, X, Y)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    try:
        with read(path) as samples:
            said, array = " ".join(samples.notes), samples.to_array()
        np.testing.assert_allclose(array, XY[: len(array), : array.shape[1]], atol=1e-12)
    except InputError as error:
        said = str(error).removeprefix(str(path))
    assert "truncated" in said


@pytest.mark.parametrize(("subtype", "bits"), [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24)])
def test_integer_wav(tmp_path, subtype, bits):
    soundfile.write(tmp_path / "a.wav", XY.T, int(RATE), subtype)
    samples = read(tmp_path / "a.wav")
    assert_is_the_recording(samples, atol=2.0 ** (1 - bits))
    assert samples.limits == (-1, 1 - 2.0 ** (1 - bits))


def test_a_workbook_gives_its_other_sheets_settings(tmp_path):
    save_xlsx(tmp_path / "a.xlsx", X, Y)
    assert read(tmp_path / "a.xlsx").settings["probe"] == {"bead_diameter_um": 4.4}


def test_bluelake(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, values in (("Force 1x", X), ("Force 1z", np.append(Y, 0.5))):
            file[f"Force HF/{name}"] = values
            file[f"Force HF/{name}"].attrs.update({"Sample rate (Hz)": 78125, "Start time (ns)": 2000})
        file["Info wave/Info wave"] = np.zeros(10 * COUNT)
        for number, (stop_ns, diameter) in enumerate([(1000, 1.0), (1500, 4.4), (9000, 2.0)]):
            file.create_group(f"Calibration/{number}/Force 1x").attrs.update(
                {"Stop time (ns)": stop_ns, "Bead diameter (um)": diameter, "Sample rate (Hz)": 1e5}
            )
        file.create_group("Calibration/3/Force 1x").attrs.update({"Stop time (ns)": 1900, "Bead diameter (um)": 3.0})
        file["Calibration/3"].attrs["Timestamp (ns)"] = 2100  # measured before the data, but applied later
    samples = read(tmp_path / "a.h5")
    assert_is_the_recording(samples, XY * 1e-12, ["force 1x", "force 1z"], atol=1e-24)
    assert samples.units == ("N", "N")
    assert samples.settings == {
        "probe": {"kind": "trap"},
        "channels": {"Force 1x": {"bead_diameter_um": 4.4}, "Force 1z": {"axial": True}},
    }
    assert read(tmp_path / "a.h5", "Force HF/Force 1z").channels == ("Force 1z",)


def test_groups_sampled_differently_are_not_mixed(tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([ChannelObject("fast", "x", X, {"wf_increment": 1 / RATE})])
        writer.write_segment([ChannelObject("slow", "x", Y, {"wf_increment": 0.01})])
    samples = read(tmp_path / "a.tdms")
    assert_is_the_recording(samples, X, ["fast/x"])
    assert any("slow/x" in note for note in samples.notes)
    assert read(tmp_path / "a.tdms", "slow/x").sample_rate_hz == 100
    with pytest.raises(InputError, match="one at a time"):
        read(tmp_path / "a.tdms", ["fast/x", "slow/x"])


def test_nothing_is_unpickled(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.array([{}] * 20))
    np.savez(tmp_path / "a.npz", x=X, extra=np.array({}), fs=RATE)
    monkeypatch.delattr(pickle, "load")
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / "a.npy")
    assert_is_the_recording(read(tmp_path / "a.npz"), X)


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read(tmp_path)


def test_a_file_loads_only_its_own_library(tmp_path):
    save_npy(tmp_path / "a.npy", X, Y)
    code = "import sys, livekappa; livekappa.read(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.npy"], text=True).split()
    assert not {"polars", "h5py", "nptdms", "scipy", "numba", "openpyxl", "soundfile"} & set(modules)


def test_a_nanosurf_spectrum_is_found_behind_an_image_and_scaled(tmp_path):
    def channel(frame, axis, unit, bits):
        keys = {"Frame": frame, "Points": 20, "Lines": 1, "SaveBits": bits, "Dim0Name": axis, "Dim0Unit": "kHz"}
        keys |= {"Dim0Min": 1, "Dim0Range": 19, "Dim2Unit": unit, "Dim2Min": -1, "Dim2Range": 2}
        return "".join(f"{key}={value}\r\n" for key, value in keys.items())

    header = (
        "[DataSet]\r\nGr1-Ch0=B\r\nGr0-Ch0=A\r\n"
        f"[A]\r\n{channel('Scan', 'X', 'm', 32)}[B]\r\n{channel('FFT', 'Frequency', 'pm/sqrt(Hz)', 16)}#!"
    )
    counts = np.random.default_rng(0).integers(1, 2**15, 20).astype("<i2")
    whole = header.encode() + bytes(80) + counts.tobytes()
    (tmp_path / "a.nid").write_bytes(whole)
    spectra = read(tmp_path / "a.nid")
    np.testing.assert_allclose(spectra.frequency_hz, np.arange(1, 21) * 1e3)
    np.testing.assert_allclose(spectra.psd, [(counts / 2**15 * 1e-12) ** 2])
    (tmp_path / "a.nid").write_bytes(whole[:-1])
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / "a.nid")
