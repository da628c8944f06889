"""`read`: one way in to every kind of file. Each format's library is imported only when a file needs it."""

import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from livekappa.errors import InputError
from livekappa.formats.contents import Samples, Spectra, naming
from livekappa.formats.interpret import interpret
from livekappa.formats.settings import FileSettings

# A file's first bytes -> the module and function that load it. Names are no guide: labs call anything ".dat".
_LOADERS = {
    b"\x93NUMPY": ("numpy_files", "load_npy"),
    b"\x89HDF": ("hdf5", "load"),
    b"MATLAB 7.3": ("hdf5", "load"),
    b"MATLAB 5.0": ("matlab", "load"),
    b"RIFF": ("wav", "load"),
    b"RIFX": ("wav", "load"),
    b"RF64": ("wav", "load"),
    b"[DataSet]": ("nanosurf", "load"),
}
_BY_SUFFIX = {".h5": "hdf5", ".hdf5": "hdf5", ".mat": "matlab"}  # their signature can come later, or be missing
_REFUSED = {
    b"TDSh": "this is only the index of a TDMS file; give the .tdms file",
    b"\xd0\xcf\x11\xe0": "this is an old or encrypted Excel file; save it as .xlsx or .csv",
    b"\x1f\x8b": "the file is compressed with gzip; unpack it first",
}


def read(path: str | Path, columns: str | Sequence[str] = (), **settings: Any) -> Samples | Spectra:
    """Opens a recording or a stored spectrum.

    `columns` picks signals by name or by number from 1, or names those of a file that has no names. `settings` state
    what the file does not: `sample_rate_hz`, `signal_unit`, `time_unit`, `content` and `averages`.
    """
    path, given = Path(path), FileSettings.parse(settings)
    wanted = [columns] if isinstance(columns, str) else [str(column) for column in columns]
    with naming(path), ExitStack() as handles:
        contents = _read(path, wanted, given, handles)
        contents.path = path
        if isinstance(contents, Samples):
            contents.handles = handles.pop_all()
        return contents


def _read(path: Path, wanted: list[str], given: FileSettings, handles: ExitStack) -> Samples | Spectra:
    if path.exists() and not path.is_file():
        raise InputError("this is a folder; name the files in it" if path.is_dir() else "this is not a regular file")
    with path.open("rb") as stream:
        signature = stream.read(16)
    if not signature:
        raise InputError("the file is empty")
    if signature.startswith(b"TDSm"):
        from livekappa.formats.recording import FORMAT_KEY, Tdms, read_recording

        tdms = Tdms(path, handles)
        if FORMAT_KEY in tdms.file.properties:
            return read_recording(tdms, wanted, given)
        return interpret(tdms.sheet(), wanted, given)
    module, function = _loader(path, signature)
    load = getattr(import_module(f"livekappa.formats.{module}"), function)
    return interpret(load(path, handles), wanted, given)


def _loader(path: Path, signature: bytes) -> tuple[str, str]:
    for start, reason in _REFUSED.items():
        if signature.startswith(start):
            raise InputError(reason)
    if signature.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if any(name.endswith(".npy") for name in names):
            return "numpy_files", "load_npz"
        if any(name.startswith("xl/") for name in names):
            return "excel", "load"
        raise InputError("this archive is neither an .npz nor an .xlsx file; unpack or export it first")
    by_suffix = _BY_SUFFIX.get(path.suffix.lower(), "text"), "load"
    return next((loader for start, loader in _LOADERS.items() if signature.startswith(start)), by_suffix)
