"""What can be wrong with a fit that has been made."""

import math

from livekappa.calibration import reasons
from livekappa.calibration.choices.survey import Plan
from livekappa.calibration.likelihood.model import Solution
from livekappa.calibration.likelihood.scoring import DIODE_FREQUENCY, DRIFT, FLOOR, FREQUENCY, QUALITY
from livekappa.calibration.result import Reason, Value

POOR_MODEL_ERROR = 0.05
WAVY_MODEL_ERROR, WAVY_CORRELATION = 0.025, 0.5
IMPRECISE, UNDETERMINED = 0.2, 0.5  # relative errors
UNRESOLVED_POINTS = 0.7
COARSE_POINTS = 2.0  # for a window that we do not know
BOUNDED = {FREQUENCY: "frequency", QUALITY: "quality factor", DIODE_FREQUENCY: "diode's cut-off"}


def check_plan(plan: Plan) -> list[Reason]:
    """What holds until the next survey."""
    assert plan.solution is not None
    found = []
    if plan.model_error > POOR_MODEL_ERROR:
        found.append(reasons.poor_fit(plan.model_error))
    elif plan.model_error > WAVY_MODEL_ERROR and plan.correlation > WAVY_CORRELATION:
        found.append(reasons.correlated_residuals(plan.correlation))
    parameters, curve = plan.solution.parameters, plan.solution.curve
    drift = plan.solution.model.drift_at(parameters)
    if (parameters[FLOOR] or parameters[DRIFT]) and (ratio := (curve / (parameters[FLOOR] + drift)).max() - 1) < 0.5:
        found.append(reasons.weak_signal(ratio))
    return found


def check_fit(solution: Solution, values: dict[str, Value], step_hz: float, own_window: bool) -> list[Reason]:
    """What is checked at every refit."""
    if not solution.converged:
        return [reasons.NOT_CONVERGED]
    low_hz, high_hz = float(solution.model.layout.frequency_hz[0]), float(solution.model.layout.frequency_hz[-1])
    centre_hz = math.exp(solution.parameters[FREQUENCY])
    found = []
    if "corner_frequency" in values:
        if centre_hz < low_hz / 1.5:
            return [reasons.corner_below_band(low_hz)]
        if centre_hz > high_hz * 1.25:
            return [reasons.corner_above_band(high_hz)]
        if not low_hz < centre_hz < high_hz / 1.25:
            found.append(reasons.corner_near_edge(centre_hz, low_hz, high_hz))
        telling = ["corner_frequency"]
    else:
        if not low_hz < centre_hz < high_hz:
            return [reasons.resonance_outside_band(centre_hz)]
        points = centre_hz / values["quality_factor"].value / step_hz
        if points < UNRESOLVED_POINTS:
            return [reasons.unresolved(step_hz)]
        if points < COARSE_POINTS and not own_window:
            found.append(reasons.coarse(points))
        telling = ["peak_area", "quality_factor"]
    error, name = max((values[name].stderr / values[name].value, name) for name in telling)
    if error > IMPRECISE:
        found.append(reasons.UNDETERMINED if error > UNDETERMINED else reasons.imprecise(name, error))
    limits = solution.model.limits
    for index in solution.model.free.tolist():
        if index in BOUNDED and not limits[0, index] < solution.parameters[index] < limits[1, index]:
            found.append(reasons.on_bound(BOUNDED[index]))
    return found
