"""The formulas against numbers from independent implementations."""

import json
import math

import numpy as np
import pytest

from livekappa.physics import cantilever, detectors, drag, fluids, trap


def close(expected, rel=1e-6):
    return pytest.approx(expected, rel=rel, abs=0)


@pytest.fixture(scope="module")
def traps(shared):
    return json.loads(shared("reference/trap.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def levers(shared):
    blocks = json.loads(shared("reference/cantilever.json").read_text(encoding="utf-8"))
    return {name: block["rows"] for name, block in blocks.items() if isinstance(block, dict) and "rows" in block}


def columns(rows):
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def geometry(row):
    return row["diameter_um"] * 0.5e-6, row["height_um"] and row["height_um"] * 1e-6


def drag_and_inertia(row, frequency_hz):
    radius_m, height_m = geometry(row)
    fluid = fluids.Fluid(row["fluid_density_kg_per_m3"], row["viscosity_Pa_s"])
    ratio = drag.complex_drag(frequency_hz, radius_m, fluid, height_m)
    inertial_hz = drag.inertial_frequency(radius_m, row["bead_density_kg_per_m3"], fluid.viscosity_pa_s)
    return ratio.real, ratio.imag, inertial_hz


def test_water(traps):
    pure, salty = columns(traps["water_viscosity_pure"]), columns(traps["nacl_solution"])
    assert fluids.water(pure["temperature_C"]).viscosity_pa_s == close(pure["viscosity_Pa_s"])
    brine = fluids.water(salty["temperature_C"], salty["nacl_mol_per_L"])
    assert brine.viscosity_pa_s == close(salty["viscosity_Pa_s"], 0.015)
    assert brine.density_kg_m3 == close(salty["density_kg_per_m3"], 0.015)


def test_air(levers):
    table = columns(levers["air_properties"])
    assert fluids.air(table["T_C"]).density_kg_m3 == close(table["rho"], 0.015)
    assert fluids.air(table["T_C"]).viscosity_pa_s == close(table["eta"], 0.015)


def test_wall_drag(traps):
    table = columns(traps["wall_drag"])
    assert drag.faxen_factor(2, 2 * table["height_over_radius"]) == close(table["faxen_lateral_factor"])
    assert drag.brenner_factor(2, 2 * table["height_over_radius"]) == close(table["brenner_axial_factor"])


def test_lorentzian(traps):
    table = columns(traps["lorentzian"])
    assert trap.lorentzian(table["f_Hz"], table["fc_Hz"], table["D_V2_per_s"]) == close(table["psd_V2_per_Hz"])


def test_sampled_lorentzian(traps):
    table = columns(traps["aliased_lorentzian"])
    psd = trap.sampled_lorentzian(table["f_Hz"], table["fc_Hz"], table["D_V2_per_s"], table["sample_rate_Hz"])
    assert psd == close(table["closed_form_not_pylake_V2_per_Hz"])


def test_hydrodynamics(traps):
    for row in traps["hydrodynamic_psd"]:
        terms = drag_and_inertia(row, row["f_Hz"])
        assert terms == close((row["drag_ratio_real"], row["drag_ratio_imag"], row["f_m_Hz"]))
        assert trap.hydrodynamic_psd(row["f_Hz"], row["fc0_Hz"], row["D0_V2_per_s"], *terms) == close(
            row["psd_V2_per_Hz"]
        )


def test_diode(traps):
    table = columns(traps["diode_filter"])
    assert detectors.diode_gain(table["f_Hz"], table["f_diode_Hz"], table["alpha"]) == close(table["power_gain"])


def test_camera_blur(traps):
    for row in traps["blurred_aliased_lorentzian"]:
        side = row["aliases_each_side"]
        images = row["f_Hz"] + row["sample_rate_Hz"] * np.arange(-side, side + 1)
        psd = trap.lorentzian(images, row["fc_Hz"], row["D_um2_per_s"])
        assert psd @ detectors.exposure_gain(images, row["exposure_s"]) == close(row["psd_um2_per_Hz"])


def test_passive_calibration(traps):
    for row in traps["passive_chain"]:
        radius_m, height_m = geometry(row)
        wall = 1 if row["hydrodynamic"] else drag.wall_factor(radius_m, height_m, row["axial"])
        friction = wall * drag.stokes_drag(radius_m, row["viscosity_Pa_s"])
        assert trap.trap_stiffness(row["fc_Hz"], friction) == close(row["stiffness_pN_per_nm"] * 1e-3)
        sensitivity = trap.passive_sensitivity(row["D_V2_per_s"], friction, row["temperature_C"])
        assert sensitivity == close(row["Rd_um_per_V"] * 1e-6)


def test_drive_power(traps):
    table = columns(traps["active_peak_lorentzian"])
    assert trap.drive_power(table["drive_Hz"], table["amplitude_m"], table["fc_Hz"]) == close(table["peak_power_m2"])
    for row in traps["active_peak_hydrodynamic"]:
        terms = drag_and_inertia(row, row["drive_Hz"])
        assert trap.drive_power(row["drive_Hz"], row["amplitude_m"], row["fc0_Hz"], *terms) == close(
            row["peak_power_m2"]
        )


def test_active_calibration(traps):
    table = columns(traps["active_chain_lorentzian"])
    friction = trap.einstein_drag(table["D_V2_per_s"], table["Rd_m_per_V"], table["temperature_C"])
    assert friction == close(table["gamma_kg_per_s"])
    assert trap.trap_stiffness(table["fc_Hz"], friction) == close(table["stiffness_N_per_m"])


def test_hydrodynamic_function(levers):
    table = columns(levers["gamma_rect"])
    gamma = cantilever.hydrodynamic_function(table["Re"])
    assert gamma.real == close(table["real"])
    assert gamma.imag == close(table["imag"])


def test_sader(levers):
    for row in levers["sader_rectangular"]:
        fluid = fluids.Fluid(row["rho"], row["eta"])
        assert cantilever.sader_stiffness(row["f0"], row["Q"], row["L"], row["b"], fluid) == close(row["k_pyfmrheo"])


def test_higgins(levers):
    table = columns(levers["higgins_invols"])
    area = math.pi / 2 * table["f0"] * table["Q"] * table["A_dc_V2"]
    assert cantilever.oscillator(table["f0"], table["f0"], table["Q"], area) == close(table["peak_asd_V"] ** 2)
    assert cantilever.higgins_sensitivity(area, table["k"], table["T"] - 273.15, table["C"]) == close(table["invols"])


def test_equipartition(levers):
    for row in levers["jpk_header_chain"]:
        area = math.pi / 2 * row["f0"] * row["Q"] * row["sqrtA"] ** 2
        stiffness = cantilever.equipartition_stiffness(area, row["s"], row["T"] - 273.15, row["C"])
        assert stiffness == close(row["k_recomputed"])


def test_mode_and_tilt_factors(levers):
    for row in levers["mode_factors"][:3]:
        assert cantilever.mode_factor(row["mode"]) == close(row["C_optical_lever"])
    table = columns(levers["tilt"])
    assert cantilever.tilt_factor(table["deg"]) == close(table["inv_cos2"])
