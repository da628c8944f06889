"""What is being calibrated. A value whose inputs are not given here is left out of the result, never guessed."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from livekappa.errors import InputError, unknown
from livekappa.settings import NonNegative, Positive, Settings, about

Temperature = Annotated[Annotated[float, Meta(gt=-273.15, le=1000)] | None, about("Temperature at the probe, in °C")]
TemperatureSd = Annotated[NonNegative, about("Standard uncertainty of the temperature")]


class Trap(Settings, frozen=True, kw_only=True, tag_field="kind", tag="trap"):
    """A bead in an optical trap."""

    bead_diameter_um: Annotated[Annotated[float, Meta(ge=1e-3, le=1e3)] | None, about("Bead diameter")] = None
    temperature_c: Temperature = None
    viscosity_pa_s: Annotated[Positive | None, about("Viscosity of the fluid (default: water)")] = None
    nacl_mol_per_l: Annotated[float, Meta(ge=0, le=5), about("Salt in the water")] = 0.0
    bead_density_kg_m3: Annotated[Positive, about("Bead density: 1060 for polystyrene, about 2000 for silica")] = 1060.0
    height_um: Annotated[Positive | None, about("Distance from the bead's centre to the wall (default: far)")] = None
    axial: Annotated[bool, about("The channel measures motion towards the wall")] = False
    hydrodynamics: Annotated[bool, about("Allow for the inertia of bead and fluid")] = True
    exposure_s: Annotated[NonNegative | None, about("Exposure time, for positions from a camera")] = None
    known_sensitivity_nm_per_v: Annotated[
        Positive | None, about("A trap's sensitivity as measured by other means, to check the stiffness against")
    ] = None
    bead_diameter_sd_um: Annotated[NonNegative, about("Standard uncertainty of the diameter")] = 0.0
    temperature_sd_c: TemperatureSd = 0.0
    height_sd_um: Annotated[NonNegative, about("Standard uncertainty of the height")] = 0.0
    known_sensitivity_sd_nm_per_v: Annotated[NonNegative, about("Standard uncertainty of that sensitivity")] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.height_um and self.bead_diameter_um and self.height_um <= self.bead_diameter_um / 2:
            raise InputError(
                f"height_um = {self.height_um:g} puts the bead inside the wall: the height is measured to the bead's "
                f"centre, and must exceed its radius of {self.bead_diameter_um / 2:g} µm"
            )
        if self.viscosity_pa_s is None:
            _require_liquid_water(self.temperature_c)


class Cantilever(Settings, frozen=True, kw_only=True, tag_field="kind", tag="cantilever"):
    """An AFM cantilever. A sensitivity selects equipartition; otherwise the dimensions select Sader and Higgins."""

    temperature_c: Temperature = None
    fluid: Annotated[Literal["air", "water", "vacuum"] | None, about("What surrounds the lever")] = None
    sensitivity_nm_per_v: Annotated[Positive | None, about("Static deflection sensitivity, from a force curve")] = None
    length_um: Annotated[Positive | None, about("Length of a rectangular lever")] = None
    width_um: Annotated[Positive | None, about("Width of a rectangular lever")] = None
    mode: Annotated[int, Meta(ge=1, le=3), about("Which flexural mode to fit")] = 1
    mode_factor: Annotated[Positive | None, about("Factor C in k = C kB T/<z²> (default: optical lever)")] = None
    tilt_deg: Annotated[float, Meta(ge=0, le=45), about("Tilt of the lever; the stiffness is divided by cos²")] = 0.0
    temperature_sd_c: TemperatureSd = 0.0
    sensitivity_sd_nm_per_v: Annotated[NonNegative, about("Standard uncertainty of the sensitivity")] = 0.0
    length_sd_um: Annotated[NonNegative, about("Standard uncertainty of the length")] = 0.0
    width_sd_um: Annotated[NonNegative, about("Standard uncertainty of the width")] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fluid == "water":
            _require_liquid_water(self.temperature_c)
        if self.fluid == "vacuum" and self.sensitivity_nm_per_v is None and (self.length_um or self.width_um):
            raise InputError(
                "Sader's method needs damping by a fluid, and does not hold in vacuum: give sensitivity_nm_per_v, "
                "or leave out length_um and width_um"
            )


Probe = Trap | Cantilever
PROBES: dict[str, type[Probe]] = {"trap": Trap, "cantilever": Cantilever}


def parse_probe(table: Mapping[str, Any]) -> Probe:
    """A probe from a table whose `kind` says which. Without one, it is the first kind that has all the keys."""
    settings = dict(table)
    fitting = (kind for kind, probe in PROBES.items() if set(settings) <= set(probe.__struct_fields__))
    kind = str(settings.pop("kind", None) or next(fitting, "trap")).lower()
    if kind not in PROBES:
        raise unknown("kind of probe", kind, PROBES)
    return PROBES[kind].parse(settings)


def _require_liquid_water(temperature_c: float | None) -> None:
    if temperature_c is not None and not 0 <= temperature_c <= 100:
        raise InputError(f"temperature_c = {temperature_c:g}: water's properties are known from 0 to 100 °C")
