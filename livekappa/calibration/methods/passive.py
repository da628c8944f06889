"""From a fit's frequency, amplitude and Q to what the user wants, by whichever method the probe's settings allow."""

from typing import NamedTuple

from livekappa.calibration import reasons
from livekappa.calibration.likelihood.shapes import MICROMETRE, bead_of, fluid_of
from livekappa.calibration.probes import Cantilever, Probe, Trap
from livekappa.calibration.result import Reason
from livekappa.physics import cantilever, drag, trap

NANOMETRE = 1e-9
LOWEST_SADER_QUALITY = 1.0

# "{0}" is the signal's unit.
UNITS = {
    "corner_frequency": "Hz",
    "diffusion": "{0}^2/s",
    "stiffness": "N/m",
    "sensitivity": "m/V",
    "force_sensitivity": "N/V",
    "drag": "kg/s",
    "resonance_frequency": "Hz",
    "quality_factor": "1",
    "peak_area": "{0}^2",
    "sader_stiffness": "N/m",
    "equipartition_stiffness": "N/m",
    "bead_diameter": "m",
}


class Derived(NamedTuple):
    """Values in SI, all positive, and how they were reached."""

    values: dict[str, float]
    method: str | None
    factors: dict[str, float]
    notes: list[str]
    reasons: list[Reason]


def derive(probe: Probe, signal_unit: str, frequency_hz: float, amplitude: float, quality: float) -> Derived:
    if isinstance(probe, Trap):
        return _derive_trap(probe, signal_unit, frequency_hz, amplitude)
    return _derive_lever(probe, signal_unit, frequency_hz, amplitude, quality)


def known_sensitivity(probe: Probe, signal_unit: str) -> float | None:
    """Metres per unit of signal, where that does not come from the thermal motion."""
    given = probe.known_sensitivity_nm_per_v if isinstance(probe, Trap) else probe.sensitivity_nm_per_v
    return {"V": given and given * NANOMETRE, "m": 1.0}.get(signal_unit)


def _derive_trap(probe: Trap, signal_unit: str, corner_hz: float, diffusion: float) -> Derived:
    values = {"corner_frequency": corner_hz, "diffusion": diffusion}
    factors, notes = {}, []
    if bead := bead_of(probe):
        friction = drag.stokes_drag(bead.radius_m, bead.fluid.viscosity_pa_s)
        method = "passive, Stokes drag"
        if bead.height_m and not bead.hydrodynamic:
            wall = "Brenner" if probe.axial else "Faxén"
            factors["wall_drag"] = drag.wall_factor(bead.radius_m, bead.height_m, probe.axial)
            friction *= factors["wall_drag"]
            method = f"passive, {wall} drag"
            if probe.hydrodynamics:
                notes.append(
                    f"The hydrodynamic shape does not hold here, so a Lorentzian with {wall}'s drag was fitted."
                )
    elif (known := known_sensitivity(probe, signal_unit)) and probe.temperature_c is not None:
        friction, method = trap.einstein_drag(diffusion, known, probe.temperature_c), "passive, drag from diffusion"
    else:
        return Derived(values, None, {}, [_missing("a stiffness", probe, "bead_diameter_um", "temperature_c")], [])
    values["stiffness"] = trap.trap_stiffness(corner_hz, friction)
    if signal_unit == "V" and probe.temperature_c is not None:
        values["sensitivity"] = trap.passive_sensitivity(diffusion, friction, probe.temperature_c)
        values["force_sensitivity"] = values["stiffness"] * values["sensitivity"]
    elif signal_unit == "V":
        notes.append(_missing("the sensitivities", probe, "temperature_c"))
    values["drag"] = friction
    return Derived(values, method, factors, notes, [])


def _derive_lever(probe: Cantilever, signal_unit: str, resonance_hz: float, area: float, quality: float) -> Derived:
    values = {"resonance_frequency": resonance_hz, "quality_factor": quality, "peak_area": area}
    factors = {"mode_factor": probe.mode_factor or cantilever.mode_factor(probe.mode)}
    tilt = float(cantilever.tilt_factor(probe.tilt_deg))
    if probe.tilt_deg:
        factors["tilt"] = tilt
    sensitivity = known_sensitivity(probe, signal_unit)
    by_area = by_sader = refusal = None
    if sensitivity and probe.temperature_c is not None:
        by_area = tilt * cantilever.equipartition_stiffness(
            area, sensitivity, probe.temperature_c, factors["mode_factor"]
        )
    if probe.length_um and probe.width_um and (fluid := fluid_of(probe)):
        if probe.mode != 1:
            refusal = "Sader's method holds for the first mode only. Give sensitivity_nm_per_v to use equipartition."
        elif quality < LOWEST_SADER_QUALITY:
            refusal = (
                f"Sader's method needs Q above 1, not {quality:.2f}. Calibrate in air, or give sensitivity_nm_per_v."
            )
        else:
            length_m, width_m = probe.length_um * MICROMETRE, probe.width_um * MICROMETRE
            by_sader = tilt * float(cantilever.sader_stiffness(resonance_hz, quality, length_m, width_m, fluid))

    if by_area and sensitivity and (probe.sensitivity_nm_per_v or not by_sader):
        values["stiffness"] = by_area
        if signal_unit == "V":
            values |= {"sensitivity": sensitivity, "force_sensitivity": by_area * sensitivity}
        if by_sader:
            values["sader_stiffness"] = by_sader
        return Derived(values, "equipartition", factors, [], [])
    if by_sader:
        values["stiffness"] = by_sader
        if signal_unit != "V":
            values |= {"equipartition_stiffness": by_area} if by_area else {}
            return Derived(values, "Sader", factors, [], [])
        found = cantilever.higgins_sensitivity(area, by_sader, probe.temperature_c, factors["mode_factor"])
        values |= {"sensitivity": found, "force_sensitivity": by_sader * found}
        return Derived(values, "Sader and Higgins", factors, [], [])
    if refusal:
        return Derived(values, None, {}, [], [reasons.method_refused(refusal)])
    if sensitivity:
        return Derived(values, None, {}, [_missing("a stiffness", probe, "temperature_c")], [])
    note = _missing("a stiffness by Sader's method", probe, "length_um", "width_um", "fluid", "temperature_c")
    return Derived(values, None, {}, [f"{note} Equipartition needs sensitivity_nm_per_v and temperature_c."], [])


def _missing(wanted: str, probe: Probe, *names: str) -> str:
    return f"For {wanted}, give {', '.join(name for name in names if getattr(probe, name) is None)}."
