"""Live thermal-noise calibration of optical traps and AFM cantilevers."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so that clients and `--help` never wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
