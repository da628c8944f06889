"""Values with their statistical errors, and the budget that adds the stated uncertainty of the inputs."""

import math

import numpy as np

from livekappa.calibration.methods import UNITS, Derived, derive
from livekappa.calibration.model import Data, Model, Solution
from livekappa.calibration.probes import Probe, Trap
from livekappa.calibration.result import Value
from livekappa.calibration.scoring import DIODE_ALPHA_SQUARED, DIODE_FREQUENCY, FLOOR
from livekappa.calibration.shapes import trap_shape
from livekappa.errors import InputError
from livekappa.fit.uncertainty import Uncertainty, jacobian
from livekappa.physics.arrays import Array

Z95 = 1.959964
OWN = slice(0, 3)  # the probe's own parameters: the logarithms of frequency, amplitude and Q
# Each origin of error: the setting, and the setting that holds its standard uncertainty.
INPUTS = {
    "diameter": ("bead_diameter_um", "bead_diameter_sd_um"),
    "temperature": ("temperature_c", "temperature_sd_c"),
    "height": ("height_um", "height_sd_um"),
    "sensitivity": ("sensitivity_nm_per_v", "sensitivity_sd_nm_per_v"),
    "length": ("length_um", "length_sd_um"),
    "width": ("width_um", "width_sd_um"),
}


class Budget:
    """How the values answer to the fit and to the inputs.

    The values are all but powers of both, so these slopes, between logarithms, hold until the next survey.
    """

    def __init__(self, probe: Probe, signal_unit: str, solution: Solution, data: Data) -> None:
        self._probe, self._signal_unit = probe, signal_unit
        self.names = list(self.derive(solution).values)
        self._units = [UNITS[name].format(signal_unit) for name in self.names]
        self._slopes = np.nan_to_num(jacobian(self._log_values, solution.parameters[OWN], scale=1.0))
        relative = {
            origin: np.abs(self._response(name, solution, data)) * sd
            for origin, (name, sd_name) in INPUTS.items()
            if (sd := getattr(probe, sd_name, 0)) and getattr(probe, name) is not None
        }
        self._shares = [
            {origin: float(errors[row]) for origin, errors in relative.items() if errors[row] > 1e-9}
            for row in range(len(self.names))
        ]

    def derive(self, solution: Solution) -> Derived:
        return derive(self._probe, self._signal_unit, *np.exp(solution.parameters[OWN]).tolist())

    def values(self, derived: Derived, solution: Solution, covariance: Array) -> dict[str, Value]:
        fitted = Uncertainty(solution.parameters[OWN], covariance[OWN, OWN])
        relative_errors = fitted.through(None, self._slopes).std.tolist()
        values = {}
        for name, unit, relative, shares in zip(self.names, self._units, relative_errors, self._shares, strict=True):
            values[name] = _positive_value(float(derived.values[name]), relative, unit, shares)
        return values | self._nuisances(solution, covariance)

    def _nuisances(self, solution: Solution, covariance: Array) -> dict[str, Value]:
        parameters, errors = solution.parameters.tolist(), np.sqrt(covariance.diagonal()).tolist()
        values = {}
        if "diode" in solution.model.terms:
            values["diode_frequency"] = _positive_value(
                math.exp(parameters[DIODE_FREQUENCY]), errors[DIODE_FREQUENCY], "Hz", {}
            )
            square, error = parameters[DIODE_ALPHA_SQUARED], errors[DIODE_ALPHA_SQUARED]
            low, high = (math.sqrt(min(max(square + z * error, 0), 1)) for z in (-Z95, Z95))
            stderr = (high - low) / (2 * Z95)
            values["diode_alpha"] = Value(math.sqrt(square), stderr, (low, high), stderr, "1", {"fit": stderr})
        if "floor" in solution.model.terms:
            floor, stderr = parameters[FLOOR], errors[FLOOR]
            interval = (max(floor - Z95 * stderr, 0.0), floor + Z95 * stderr)
            values["noise_floor"] = Value(floor, stderr, interval, stderr, f"{self._signal_unit}^2/Hz", {"fit": stderr})
        return values

    def _log_values(self, own: Array, probe: Probe | None = None) -> Array:
        values = derive(probe or self._probe, self._signal_unit, *np.exp(own).tolist()).values
        return np.log([values.get(name, math.nan) for name in self.names])

    def _response(self, name: str, solution: Solution, data: Data) -> Array:
        """The slope of each value's logarithm with one input, which may act through the line shape as well."""

        def log_values(point: Array) -> Array:
            try:
                probe = self._probe.changed(**{name: point[0]})
            except InputError:  # past the input's range, where the difference becomes one-sided
                return np.full(len(self.names), math.nan)
            own = solution.parameters[OWN]
            if isinstance(probe, Trap) and (shape := trap_shape(probe)) != solution.model.shape:
                if shape.name != solution.model.shape.name:
                    return np.full(len(self.names), math.nan)
                own = (
                    own + Model(solution.model.layout, shape, solution.model.terms).shift_to_match(solution, data)[OWN]
                )
            return self._log_values(own, probe)

        return np.nan_to_num(jacobian(log_values, [getattr(self._probe, name)])[:, 0])


def _positive_value(value: float, relative: float, unit: str, shares: dict[str, float]) -> Value:
    """The interval is symmetric in the logarithm, in which the fit was made."""
    stderr, spread = value * relative, math.exp(min(Z95 * relative, 50))
    budget = {"fit": stderr}
    for origin, share in shares.items():
        budget[origin] = value * share
    return Value(value, stderr, (value / spread, value * spread), math.hypot(*budget.values()), unit, budget)
