"""WAV files, from a sound card used as a digitiser. Full scale counts as one volt."""

import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from livekappa.formats.columns import MIN_ROWS, TRUNCATED, Column, Sheet, interleaved

_PCM_BITS = {"PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}


def load(path: Path, handles: ExitStack) -> Sheet:
    sound = handles.enter_context(soundfile.SoundFile(path))
    sheet = Sheet([], {"sample rate": sound.samplerate})
    if sound.frames >= MIN_ROWS:
        keys = [np.s_[:, channel] for channel in range(sound.channels)]
        sheet.columns = [Column("", values) for values in interleaved(partial(_read, sound), sound.frames, keys)]
    if bits := _PCM_BITS.get(sound.subtype):
        sheet.limits = (-1.0, 1.0 - 2.0 ** (1 - bits))
        sheet.notes.append("Full scale is taken as 1 V, so values per volt are per full scale.")
    if re.search(r"data : \d+ \(should be \d+\)", sound.extra_info):
        sheet.notes.append(TRUNCATED)
    return sheet


def _read(sound: soundfile.SoundFile, rows: slice) -> Any:
    sound.seek(rows.start)
    return sound.read(rows.stop - rows.start, always_2d=True)
