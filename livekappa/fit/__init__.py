"""The general fitting toolkit: models, solvers, uncertainty, results and plots."""

import lazy_loader

# Lazy, so that the live calibration can use `uncertainty` and `gaussian` without waiting for scipy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
