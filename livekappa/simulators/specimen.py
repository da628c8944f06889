"""What is really there: a probe and a scenario made into motions, with typical values for whatever neither gives."""

from typing import NamedTuple

from livekappa.calibration.probes import Cantilever, Probe, Trap
from livekappa.physics import cantilever, drag, fluids, trap
from livekappa.physics.constants import thermal_energy
from livekappa.simulators.motion import Bead, LeverMode, Motion
from livekappa.simulators.scenario import Scenario

TEMPERATURE_C = 25.0
BEAD_DIAMETER_UM = 1.0
CORNER_HZ = 500.0
TRAP_SENSITIVITY_NM_PER_V = 500.0
LEVER_SENSITIVITY_NM_PER_V = 50.0
LEVER_STIFFNESS_N_PER_M = 0.1
LEVER_WIDTH_UM = 30.0
LEVER_RESONANCE_HZ = {"air": 17_000.0, "water": 5_000.0, "vacuum": 17_000.0}
LEVER_QUALITY_FACTOR = {"air": 50.0, "water": 2.5, "vacuum": 2_000.0}


class Specimen(NamedTuple):
    motions: list[Motion]
    measured: int  # the index of the motion that the probe asks to fit
    stiffness: float
    sensitivity: float


def specimen_for(probe: Probe, scenario: Scenario) -> Specimen:
    temperature_c = TEMPERATURE_C if probe.temperature_c is None else probe.temperature_c
    if isinstance(probe, Trap):
        return _trapped_bead(probe, scenario, temperature_c)
    return _lever(probe, scenario, temperature_c)


def _trapped_bead(probe: Trap, scenario: Scenario, temperature_c: float) -> Specimen:
    height_m = probe.height_um * 1e-6 if probe.height_um else None
    radius_m = (probe.bead_diameter_um or min(BEAD_DIAMETER_UM, probe.height_um or BEAD_DIAMETER_UM)) * 0.5e-6
    # Beside a given viscosity the temperature may be one at which water is no liquid, and only its density is used.
    fluid = fluids.water(min(max(temperature_c, 0), 100), probe.nacl_mol_per_l)
    fluid = fluid._replace(viscosity_pa_s=probe.viscosity_pa_s or fluid.viscosity_pa_s)
    hydrodynamic = probe.hydrodynamics and drag.complex_drag_holds(radius_m, height_m, probe.axial)
    wall = 1.0 if hydrodynamic else drag.wall_factor(radius_m, height_m, probe.axial)
    stiffness_per_hz = trap.trap_stiffness(1.0, wall * drag.stokes_drag(radius_m, fluid.viscosity_pa_s))

    if scenario.stiffness_pn_per_nm:
        corner_hz = scenario.stiffness_pn_per_nm * 1e-3 / stiffness_per_hz
    else:
        corner_hz = scenario.corner_hz or min(CORNER_HZ, scenario.sample_rate_hz / 50)
    stiffness = stiffness_per_hz * corner_hz
    sensitivity = (scenario.sensitivity_nm_per_v or TRAP_SENSITIVITY_NM_PER_V) * 1e-9
    variance = thermal_energy(temperature_c) / (stiffness * sensitivity**2)
    inertial_hz = drag.inertial_frequency(radius_m, probe.bead_density_kg_m3, fluid.viscosity_pa_s)
    bead = Bead(corner_hz, variance, fluid if hydrodynamic else None, radius_m, height_m, inertial_hz)
    return Specimen([bead], 0, stiffness, sensitivity)


def _lever(probe: Cantilever, scenario: Scenario, temperature_c: float) -> Specimen:
    medium = probe.fluid or "air"
    fluid = fluids.water(temperature_c) if medium == "water" else fluids.air(temperature_c)
    width_m = (probe.width_um or LEVER_WIDTH_UM) * 1e-6
    roots = cantilever.MODE_ROOTS[: max(scenario.modes, probe.mode)]
    overtones = [(root / roots[0]) ** 2 for root in roots]
    resonance_hz = scenario.resonance_hz or min(LEVER_RESONANCE_HZ[medium], scenario.sample_rate_hz / 5 / overtones[-1])
    quality_factor = scenario.quality_factor or LEVER_QUALITY_FACTOR[medium]
    stiffness = scenario.stiffness_n_per_m or LEVER_STIFFNESS_N_PER_M
    tilt = float(cantilever.tilt_factor(probe.tilt_deg))
    if probe.length_um and probe.width_um and medium != "vacuum":
        # Sader's relation ties the stiffness to Q, so whichever was left open follows from the other.
        stiffness_per_q = tilt * float(
            cantilever.sader_stiffness(resonance_hz, 1, probe.length_um * 1e-6, width_m, fluid)
        )
        if scenario.stiffness_n_per_m is None:
            stiffness = stiffness_per_q * quality_factor
        elif scenario.quality_factor is None:
            quality_factor = stiffness / stiffness_per_q

    sensitivity = (scenario.sensitivity_nm_per_v or probe.sensitivity_nm_per_v or LEVER_SENSITIVITY_NM_PER_V) * 1e-9
    liquid = fluid if medium == "water" and scenario.liquid_line_shape else None
    modes: list[Motion] = []
    for mode, overtone in enumerate(overtones, start=1):
        factor = probe.mode_factor if mode == probe.mode and probe.mode_factor else cantilever.mode_factor(mode)
        area = factor * tilt * thermal_energy(temperature_c) / (stiffness * sensitivity**2)
        # Viscous damping grows as the root of the frequency, and so does Q.
        modes.append(LeverMode(resonance_hz * overtone, area, quality_factor * overtone**0.5, liquid, width_m))
    return Specimen(modes, probe.mode - 1, stiffness, sensitivity)
