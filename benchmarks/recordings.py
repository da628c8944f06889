"""The real recordings in ../shared/data, what each file leaves unsaid, and what it should give."""

from pathlib import Path
from typing import NamedTuple

from livekappa import calibrate_file

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


class Recording(NamedTuple):
    file: str
    channel: int
    settings: dict
    frequency_hz: float  # a hand-tuned pylake fit's corner, or the listed resonance
    qualities: tuple[float, ...] = ()  # every listed value

    @property
    def name(self):
        return f"{Path(self.file).stem} {self.channel}" if "dualtrap" in self.file else Path(self.file).stem

    def calibrate(self):
        return calibrate_file(DATA / self.file, **self.settings)[self.channel]


def _bead(diameter_um, temperature_c, **more):
    return {"bead_diameter_um": diameter_um, "temperature_c": temperature_c, **more}


_LEVER = {"kind": "cantilever"}
TRAPS = [
    Recording("trap/ctrap_time_series.npz", 0, _bead(4.4, 20, sample_rate_hz=78_125), 748),
    Recording("trap/big_bead_low_fc.npz", 0, _bead(10.1, 25), 308),
    Recording("trap/434_bead_low_fc.npz", 0, _bead(4.34, 28), 137),
    *(Recording("trap/dualtrap_2014_psd.txt", n, _bead(2.1, 25), hz) for n, hz in enumerate([1016, 886, 925, 1064])),
    *(
        Recording("trap/dualtrap_2017_psd.txt", n, _bead(um, 25), hz)
        for n, (um, hz) in enumerate([(2.1, 263), (2.1, 218), (2.0, 477), (2.0, 409)])
    ),
]
RESONATORS = [
    Recording("cantilever/jpk_water.tnd", 0, {}, 24_250, (2.05, 1.86)),
    Recording("cantilever/nanosurf_air.nid", 0, {}, 179_800, (442, 382, 391)),
    Recording("cantilever/high_q_70khz.h5", 0, _LEVER, 70_561.3, (29_000,)),
    Recording("cantilever/high_q_9khz.csv", 0, _LEVER, 8981.79, (6937, 6778)),
    Recording("cantilever/levitated_time_series.npy", 0, _LEVER | {"sample_rate_hz": 2.5e6}, 61_832, (61_832 / 1029,)),
]
