"""Chooses the Reynolds number for a lever's line shape in a fluid.

A stated width gives it only for a plain rectangle. For a paddle or a triangle, or with no width, the data decide.
"""

import math
from functools import cache

import numpy as np

from livekappa.calibration.choices.survey import Survey
from livekappa.calibration.likelihood.model import Model, Solution
from livekappa.calibration.likelihood.shapes import MICROMETRE, Shape, fluid_of, immersed_shape
from livekappa.calibration.probes import Cantilever
from livekappa.dsp.spectrum import Resonance
from livekappa.physics import cantilever

TRIAL_REYNOLDS = np.geomspace(0.1, 100, 6)  # at the resonance
REACH = 1 / 8, 3  # times the resonance: clear of drift below, and of the next mode above
OVERRULING_DEVIANCE = 10.0
FINE_STEP = 0.4  # in the logarithm
RIVAL_SD, FURTHEST_RIVAL = 1.5, 1.2


def immersed_shapes(
    survey: Survey, lever: Cantilever, resonance: Resonance, band: slice, near: Solution
) -> list[Shape]:
    """The stated width's shape, unless the band rules it out; or else the best, with a rival on either side."""
    centre_hz = resonance.frequency_hz
    close = survey.within(band, REACH[0] * centre_hz, REACH[1] * centre_hz)
    if not survey.is_enough(close):
        return []
    layout, data = survey.lay_out(close, resonance)

    @cache
    def deviance(log_reynolds: float) -> float:
        model = Model(layout, immersed_shape(math.exp(log_reynolds), centre_hz), ["floor"])
        return min(1e12, model.fit(data, model.start_from(near)).deviance)

    best = min(np.log(TRIAL_REYNOLDS).tolist(), key=deviance)
    for step in (2 * FINE_STEP, FINE_STEP):
        below, here, above = map(deviance, (best - step, best, best + step))
        curvature = max((below - 2 * here + above) / (2 * step**2), 1e-9)
        best -= min(max((above - below) / (4 * step * curvature), -step), step)
    if lever.width_um and (fluid := fluid_of(lever)):
        stated = cantilever.reynolds_number(centre_hz, lever.width_um * MICROMETRE, fluid)
        if deviance(math.log(stated)) < deviance(best) + OVERRULING_DEVIANCE:
            return [immersed_shape(stated, centre_hz)]
    # Through these rivals, the uncertainty of the number enters the errors.
    offset = min(RIVAL_SD / math.sqrt(curvature), FURTHEST_RIVAL)
    return [immersed_shape(math.exp(best + side * offset), centre_hz) for side in (0, -1, 1)]
