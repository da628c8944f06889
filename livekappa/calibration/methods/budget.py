"""Values with their statistical errors, and the budget that adds the stated uncertainty of the inputs."""

import math
from collections.abc import Callable

import numpy as np

from livekappa.calibration.likelihood.model import Data, Model, Solution
from livekappa.calibration.likelihood.scoring import DIODE_ALPHA_SQUARED, DIODE_FREQUENCY, FLOOR
from livekappa.calibration.likelihood.shapes import trap_shape
from livekappa.calibration.methods.passive import UNITS, Derived
from livekappa.calibration.probes import Probe, Trap
from livekappa.calibration.result import Value
from livekappa.errors import InputError
from livekappa.fit.uncertainty import Uncertainty, jacobian
from livekappa.physics.arrays import Array

Z95 = 1.959964
NEGLIGIBLE = 1e-7  # a relative error that is only the rounding of a derivative
OWN = slice(0, 3)  # the probe's own parameters: the logarithms of frequency, amplitude and Q
# Each origin of error: the setting, and the setting that holds its standard uncertainty.
INPUTS = {
    "diameter": ("bead_diameter_um", "bead_diameter_sd_um"),
    "temperature": ("temperature_c", "temperature_sd_c"),
    "height": ("height_um", "height_sd_um"),
    "sensitivity": ("sensitivity_nm_per_v", "sensitivity_sd_nm_per_v"),
    "known_sensitivity": ("known_sensitivity_nm_per_v", "known_sensitivity_sd_nm_per_v"),
    "length": ("length_um", "length_sd_um"),
    "width": ("width_um", "width_sd_um"),
}

# From a probe, its signal's unit and three measured numbers, as `methods.derive`.
Method = Callable[[Probe, str, float, float, float], Derived]


class Budget:
    """How the values answer to the fit and to the inputs.

    The values are all but powers of both, so these slopes, between logarithms, hold until the next survey. `own` holds
    the logarithms of the method's three numbers, and `shift` says how they would move with another probe.
    """

    def __init__(
        self, method: Method, probe: Probe, signal_unit: str, own: Array, shift: Callable[[Probe], Array] | None = None
    ) -> None:
        self._method, self._probe, self._signal_unit, self._shift = method, probe, signal_unit, shift
        self.names = list(self.derive(own).values)
        self._units = [UNITS[name].format(signal_unit) for name in self.names]
        self._shares: list[dict[str, float]] = [{} for _ in self.names]
        self.slopes = np.nan_to_num(jacobian(self._log_values, own, scale=1.0))
        for origin, (name, sd_name) in INPUTS.items():
            if (sd := getattr(probe, sd_name, 0)) and getattr(probe, name) is not None:
                self.add(origin, self._response(name, own) * sd)

    def add(self, origin: str, relative_errors: Array) -> None:
        """Enters the error that one input gives to each value."""
        for shares, error in zip(self._shares, np.abs(relative_errors).tolist(), strict=True):
            if error > NEGLIGIBLE:
                shares[origin] = error

    def derive(self, own: Array) -> Derived:
        return self._method(self._probe, self._signal_unit, *np.exp(own).tolist())

    def values(self, derived: Derived, covariance: Array) -> dict[str, Value]:
        """`covariance` is that of `own`."""
        relative_errors = Uncertainty(None, covariance).through(None, self.slopes).std.tolist()
        values = {}
        for name, unit, relative, shares in zip(self.names, self._units, relative_errors, self._shares, strict=True):
            values[name] = positive_value(float(derived.values[name]), relative, unit, shares)
        return values

    def _log_values(self, own: Array, probe: Probe | None = None) -> Array:
        values = self._method(probe or self._probe, self._signal_unit, *np.exp(own).tolist()).values
        return np.log([values.get(name, math.nan) for name in self.names])

    def _response(self, name: str, own: Array) -> Array:
        """The slope of each value's logarithm with one input, which may act through the line shape as well."""

        def log_values(point: Array) -> Array:
            try:
                probe = self._probe.changed(**{name: point[0]})
            except InputError:  # past the input's range, where the difference becomes one-sided
                return np.full(len(self.names), math.nan)
            return self._log_values(own + self._shift(probe) if self._shift else own, probe)

        return np.nan_to_num(jacobian(log_values, [getattr(self._probe, name)])[:, 0])


def shape_shift(solution: Solution, data: Data, probe: Probe) -> Array:
    """How the fit's own parameters move for a slightly different probe; NaN if that has another kind of shape."""
    model = solution.model
    if not isinstance(probe, Trap) or (shape := trap_shape(probe)) == model.shape:
        return np.zeros(OWN.stop)
    if shape.name != model.shape.name:
        return np.full(OWN.stop, math.nan)
    return Model(model.layout, shape, model.terms).shift_to_match(solution, data)[OWN]


def nuisance_values(solution: Solution, covariance: Array, signal_unit: str) -> dict[str, Value]:
    """The fitted diode and floor."""
    parameters, errors = solution.parameters.tolist(), np.sqrt(covariance.diagonal()).tolist()
    values = {}
    if "diode" in solution.model.terms:
        values["diode_frequency"] = positive_value(
            math.exp(parameters[DIODE_FREQUENCY]), errors[DIODE_FREQUENCY], "Hz", {}
        )
        square, error = parameters[DIODE_ALPHA_SQUARED], errors[DIODE_ALPHA_SQUARED]
        low, high = (math.sqrt(min(max(square + z * error, 0), 1)) for z in (-Z95, Z95))
        values["diode_alpha"] = plain_value(math.sqrt(square), (high - low) / (2 * Z95), "1", (low, high))
    if "floor" in solution.model.terms:
        floor, stderr = parameters[FLOOR], errors[FLOOR]
        interval = (max(floor - Z95 * stderr, 0.0), floor + Z95 * stderr)
        values["noise_floor"] = plain_value(floor, stderr, f"{signal_unit}^2/Hz", interval)
    return values


def plain_value(value: float, stderr: float, unit: str, interval: tuple[float, float] | None = None) -> Value:
    """One that no stated input affects."""
    interval = interval or (value - Z95 * stderr, value + Z95 * stderr)
    return Value(value, stderr, interval, stderr, unit, {"fit": stderr})


def widened(value: Value, relative: float) -> Value:
    """A positive value with one more statistical error."""
    shares = {origin: error / value.value for origin, error in value.budget.items() if origin != "fit"}
    return positive_value(value.value, math.hypot(value.stderr / value.value, relative), value.unit, shares)


def positive_value(value: float, relative: float, unit: str, shares: dict[str, float]) -> Value:
    """The interval is symmetric in the logarithm, in which the fit was made. `shares` are relative errors."""
    stderr, spread = value * relative, math.exp(min(Z95 * relative, 50))
    budget = {"fit": stderr}
    for origin, share in shares.items():
        budget[origin] = value * share
    return Value(value, stderr, (value / spread, value * spread), math.hypot(*budget.values()), unit, budget)
