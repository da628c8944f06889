"""Compiles the numba kernels, which takes some seconds on the very first run and is cached from then on."""

import os
from pathlib import Path


def kernels_are_cached() -> bool:
    """A quick guess, made without loading numba, at whether `compile_kernels` will be fast."""
    source = Path(__file__).parent / "likelihood" / "scoring.py"
    # Where the package's folder is read-only numba uses one of its own, and the guess errs towards a needless notice.
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or source.parent)
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in folder.rglob("scoring.maximise-*.nbi"))


def compile_kernels() -> None:
    """Calibrates a little noise, so that no kernel is left to compile while samples are arriving."""
    import numpy as np

    from livekappa.calibration.offline import calibrate
    from livekappa.calibration.probes import Trap

    noise = np.convolve(np.random.default_rng(0).normal(size=4096), 0.9 ** np.arange(100), "valid")
    calibrate(noise, 1000.0, Trap(bead_diameter_um=1, temperature_c=20, temperature_sd_c=1))
