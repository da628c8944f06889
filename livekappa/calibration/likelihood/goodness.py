"""What a result shows of the spectrum, and of how well a curve fits it."""

import math

import numpy as np

from livekappa.calibration.choices.survey import Plan
from livekappa.calibration.likelihood.model import Data, resolution_hz
from livekappa.calibration.result import Fit, Result
from livekappa.dsp.binning import Bins
from livekappa.dsp.spectrum import Spectrum
from livekappa.physics.arrays import Array


def unfitted(spectrum: Spectrum) -> Fit:
    return Fit(
        averages=float(spectrum.averages),
        resolution_hz=resolution_hz(spectrum),
        segment_length=spectrum.segment_length,
    )


def show_spectrum(result: Result, spectrum: Spectrum, bins: Bins) -> Array:
    """Returns the binned spectrum."""
    psd = bins.average(spectrum.psd)
    curves = np.full((2, len(psd)), math.nan)
    result.curves.update(frequency_hz=bins.frequency_hz, psd=psd, fit=curves[0], residuals=curves[1])
    return psd


def show_fit(result: Result, plan: Plan, data: Data, curve: Array, dof: int) -> Array:
    """After `show_spectrum`. Returns the residuals."""
    bins, before, residuals = plan.bins, result.fit, data.residuals(curve)
    chi2 = float(residuals @ residuals)
    result.fit = Fit(
        chi2_red=chi2 / dof,
        p_value=data.p_value(chi2, dof),
        band_hz=(float(bins.low_hz[bins.band.start]), float(bins.high_hz[bins.band.stop - 1])),
        masked_hz=plan.masked_hz,
        model_error=plan.model_error,
        bins=int(np.count_nonzero(bins.used)),
        averages=before.averages,
        resolution_hz=before.resolution_hz,
        segment_length=before.segment_length,
    )
    result.curves["fit"][bins.band] = curve
    np.copyto(result.curves["residuals"][bins.band], residuals, where=bins.used)
    return residuals
