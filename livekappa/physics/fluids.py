"""Water and air at atmospheric pressure."""

from typing import NamedTuple

from livekappa.physics.arrays import Values
from livekappa.physics.constants import kelvin

ATMOSPHERE_PA = 101_325.0
DRY_AIR_GAS_CONSTANT_J_PER_KG_K = 287.05


class Fluid(NamedTuple):
    density_kg_m3: Values
    viscosity_pa_s: Values


def water(temperature_c: Values, nacl_mol_per_l: Values = 0.0) -> Fluid:
    """Water from 0 to 100 °C, with the viscosity of Huber et al. 2009.

    The salt terms are fits to Kestin et al. 1981, good to 1.3% in viscosity from 20 to 37 °C and up to 3 mol/L.
    """
    t = kelvin(temperature_c) / 300
    viscosity = 1e-6 * (280.68 * t**-1.9 + 511.45 * t**-7.7 + 61.131 * t**-19.6 + 0.45903 * t**-40)
    expansion = (temperature_c + 288.9414) * (temperature_c - 3.9863) ** 2 / (508929.2 * (temperature_c + 68.12963))
    salt = nacl_mol_per_l
    return Fluid(1000 * (1 - expansion) + 39 * salt, viscosity * (1 + 0.085 * salt + 0.014 * salt**2))


def air(temperature_c: Values) -> Fluid:
    """Dry air at sea level: an ideal gas, with Sutherland's law for the viscosity."""
    t = kelvin(temperature_c)
    return Fluid(ATMOSPHERE_PA / (DRY_AIR_GAS_CONSTANT_J_PER_KG_K * t), 1.458e-6 * t**1.5 / (t + 110.4))
