"""Finds the band, masks and model for a trapped bead."""

import math

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.model import Model, Solution, guess
from livekappa.calibration.probes import Trap
from livekappa.calibration.scoring import FREQUENCY
from livekappa.calibration.shapes import trap_shape
from livekappa.calibration.survey import Plan, Survey

STEEPEST_SLOPE = 5.5  # a bead with inertia, seen through a diode, stays gentler than this
LEAST_GAIN = 25.0  # in deviance, over a floor and drift; noise alone gives less than 15
POINTS_BELOW_CORNER = 24
WEAKEST_CORNER_HZ = 0.5
LOWEST_TOP_FOR_DIODE_HZ = 1500.0


def survey_trap(survey: Survey, trap: Trap) -> Plan:
    survey.mask_lines(survey.band)
    band = survey.below_cliff(survey.band, STEEPEST_SLOPE)
    first = _first_fit(survey, band, trap)
    top_hz = survey.frequency_hz[band.stop - 1]
    rate_hz = survey.spectrum.sample_rate_hz
    options = {
        "diode": survey.allowed("diode", top_hz > LOWEST_TOP_FOR_DIODE_HZ and not trap.exposure_s),
        "aliasing": survey.allowed("aliasing", rate_hz is not None and band == survey.band),
        "floor": survey.allowed("floor"),
        "drift": survey.allowed("drift"),
    }
    corner_hz = math.exp(first.parameters[FREQUENCY])
    bands = [band] if survey.settings.band_hz else _ever_lower(survey, band, corner_hz)
    choice = survey.settle(bands, [first.model.shape], options, first)
    corner_hz = math.exp(choice.best.parameters[FREQUENCY])
    if survey.gain_over_background(choice.best, choice.data.with_model_error(choice.model_error)) < LEAST_GAIN:
        # Drift and a corner below the band look alike, until a finer spectrum tells them apart.
        used = choice.data.averages > 0
        if choice.best.curve[0] > 30 * np.median(choice.data.power[used][-20:]):
            low_hz = survey.frequency_hz[band.start]
            wanted_hz = max(survey.step_hz / 16, WEAKEST_CORNER_HZ / POINTS_BELOW_CORNER)
            return survey.failure(reasons.corner_below_band(low_hz), wanted_hz)
        return survey.failure(reasons.NO_BEAD)
    plan = survey.plan(choice)
    plan.wanted_resolution_hz = max(corner_hz, WEAKEST_CORNER_HZ) / POINTS_BELOW_CORNER
    return plan


def _first_fit(survey: Survey, band: slice, trap: Trap) -> Solution:
    """The best of several starts across the band."""
    layout, data = survey.lay_out(band)
    model = Model(layout, trap_shape(trap), survey.broadest_terms())
    # A generous model error keeps the precise bins at the top from deciding everything.
    data = data.with_model_error(0.1)
    frequency_hz, power = layout.frequency_hz[layout.bins.used], data.power[layout.bins.used]
    fits = []
    for corner_hz in np.geomspace(frequency_hz[0], frequency_hz[-1], 6)[1:-1]:
        at = frequency_hz.searchsorted(corner_hz)
        diffusion = 2 * (math.pi * corner_hz) ** 2 * power[max(0, at - 4) : at + 4].mean()
        start = guess(corner_hz, diffusion, floor=power.min() / 3, drift=power[0] / 10)
        fits.append(model.fit(data, model.start_from(start)))
    return min(fits, key=lambda fit: fit.deviance)


def _ever_lower(survey: Survey, band: slice, corner_hz: float) -> list[slice]:
    """Bands with ever lower tops, for when a detector or filter departs from the model at high frequencies."""
    top_hz = survey.frequency_hz[band.stop - 1]
    lowest_hz = min(8 * corner_hz, max(2.5 * corner_hz, top_hz / 3))
    tops_hz = top_hz * np.concatenate([[0.75, 0.55], 0.4 / 2 ** np.arange(10)])
    return [band, *(survey.within(band, 0, hz) for hz in tops_hz[tops_hz >= lowest_hz])]
