"""Real calibrations of simulated probes, for the tests of whatever shows a result."""

from functools import cache

import msgspec

from livekappa import Cantilever, Trap, calibrate
from livekappa.simulators.thermal import Simulator

MARKUP = r"<b>$\frac{x$</b> &amp; [red]"  # to Qt, to matplotlib (which cannot parse it), and to rich
BEAD = Trap(bead_diameter_um=1.0, bead_diameter_sd_um=0.01, temperature_c=25)
SPECIMENS = {
    "trap": (BEAD, {"corner_hz": 400, "script": [{"kind": "pump", "frequency_hz": 2300}]}),
    "high Q": (
        Cantilever(temperature_c=22, fluid="vacuum", sensitivity_nm_per_v=50),
        {"resonance_hz": 8000, "quality_factor": 500},
    ),
    "water": (Cantilever(temperature_c=22, fluid="water", length_um=200, width_um=30), {}),
    "no bead": (BEAD, {"script": [{"kind": "no_bead"}]}),
    "dead": (BEAD, {"script": [{"kind": "stuck"}]}),
}


@cache
def _calibrated(name):
    probe, settings = SPECIMENS[name]
    return calibrate(Simulator(probe, sample_rate_hz=50_000, **settings).read(400_000)[0], 50_000, probe)


def specimen(name, **changes):
    """A copy that the test may alter."""
    result = msgspec.structs.replace(_calibrated(name), **changes)
    result.curves.update(_calibrated(name).curves)
    return result
