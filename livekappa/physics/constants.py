"""Temperature and thermal energy."""

from livekappa.physics.arrays import Values

BOLTZMANN_J_PER_K = 1.380649e-23
ZERO_CELSIUS_K = 273.15


def kelvin(celsius: Values) -> Values:
    return celsius + ZERO_CELSIUS_K


def thermal_energy(temperature_c: Values) -> Values:
    """kB T, in joules."""
    return BOLTZMANN_J_PER_K * kelvin(temperature_c)
