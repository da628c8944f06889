"""Simulated records with a known truth, and the best precision that any method could reach on them."""

from dataclasses import dataclass, field, replace

import numpy as np

from livekappa import Cantilever, Trap, calibrate
from livekappa.simulators.thermal import Simulator

BEAD = Trap(bead_diameter_um=1.0, temperature_c=25)
BIG_BEAD = Trap(bead_diameter_um=4.4, temperature_c=25)
PLAIN_BEAD = Trap(bead_diameter_um=1.0, temperature_c=25, hydrodynamics=False)
CAMERA_BEAD = Trap(bead_diameter_um=2.0, temperature_c=25, hydrodynamics=False, exposure_s=0.002)
IN_AIR = Cantilever(temperature_c=25, fluid="air", sensitivity_nm_per_v=50)
IN_WATER = Cantilever(temperature_c=25, fluid="water", sensitivity_nm_per_v=50, width_um=20)
IN_VACUUM = Cantilever(temperature_c=25, fluid="vacuum", sensitivity_nm_per_v=50)

# The settings of the simulator that a fit has to find for itself.
UNKNOWNS = (
    "corner_hz",
    "sensitivity_nm_per_v",
    "diode_hz",
    "diode_prompt_fraction",
    "stiffness_n_per_m",
    "resonance_hz",
    "quality_factor",
    "floor_v2_per_hz",
)


@dataclass(frozen=True)
class Case:
    name: str
    probe: Trap | Cantilever
    sample_rate_hz: float
    duration_s: float
    settings: dict = field(default_factory=dict)

    def simulator(self, seed=0, **changes):
        return Simulator(self.probe, sample_rate_hz=self.sample_rate_hz, seed=seed, **self.settings | changes)

    def record(self, seed, **changes):
        """The samples, and the true stiffness."""
        simulator = self.simulator(seed, **changes)
        return simulator.read(round(self.duration_s * self.sample_rate_hz))[0], simulator.truth()["stiffness"]

    def calibrate(self, seed, **changes):
        samples, stiffness = self.record(seed, **changes)
        return calibrate(samples, self.sample_rate_hz, self.probe), stiffness

    def cramer_rao(self):
        """The least relative error in stiffness, from Whittle's likelihood of the whole record under the true model."""
        top_hz = self.sample_rate_hz * (0.4 if self.settings.get("anti_alias") == "cliff" else 0.5)
        edges_hz = np.geomspace(0.5 / self.duration_s, top_hz, 1000)
        if centre_hz := self.settings.get("resonance_hz"):
            offsets_hz = np.geomspace(1e-7, 0.2, 500) * centre_hz
            edges_hz = np.unique([*edges_hz, *(centre_hz - offsets_hz), *(centre_hz + offsets_hz)])
        frequency_hz, points = (edges_hz[1:] + edges_hz[:-1]) / 2, np.diff(edges_hz) * self.duration_s
        only_first = {"modes": 1} if "modes" in self.settings else {}  # higher modes are a nuisance, and no aid
        log_psd = np.log(self.simulator(**only_first).psd(frequency_hz)).ravel()
        slopes = []
        for name in (name for name in UNKNOWNS if name in self.settings):
            moved = self.simulator(**only_first, **{name: self.settings[name] * (1 + 1e-8)})
            slopes.append((np.log(moved.psd(frequency_hz)).ravel() - log_psd) / 1e-8)
        # The first unknown of either probe is the one that the stiffness is proportional to.
        return float(np.sqrt(np.linalg.inv(np.inner(slopes * points, slopes))[0, 0]))


def trap(name, corner_hz, sample_rate_hz, duration_s, probe=BEAD, **settings):
    return Case(
        name, probe, sample_rate_hz, duration_s, {"corner_hz": corner_hz, "sensitivity_nm_per_v": 500} | settings
    )


def lever(name, resonance_hz, quality, sample_rate_hz, duration_s, probe=IN_AIR, **settings):
    own = {"stiffness_n_per_m": 0.1, "resonance_hz": resonance_hz, "quality_factor": quality}
    return Case(name, probe, sample_rate_hz, duration_s, own | settings)


DIODE = {"diode_hz": 9000, "diode_prompt_fraction": 0.35}
GRID = [
    trap("trap, 500 Hz, 5 s", 500, 78_125, 5, anti_alias="ideal"),
    trap("one second", 500, 78_125, 1, anti_alias="ideal"),
    trap("aliased", 500, 20_000, 5, PLAIN_BEAD),
    trap("diode, cliff", 700, 78_125, 5, anti_alias="cliff", **DIODE),
    trap("diode, aliased, floor", 300, 50_000, 5, floor_v2_per_hz=3e-10, **DIODE),
    trap("4.4 µm bead, floor", 200, 100_000, 3, BIG_BEAD, anti_alias="ideal", floor_v2_per_hz=1e-10),
    trap("weak, 20 Hz", 20, 10_000, 20),
    trap("weak, 1 Hz at 50 S/s", 1, 50, 600, PLAIN_BEAD),
    trap("camera, 10 Hz", 10, 400, 60, CAMERA_BEAD),
    trap("stiff, 3 kHz, diode", 3000, 100_000, 3, anti_alias="ideal", **DIODE),
    trap("stiff, 5 kHz", 5000, 100_000, 2, anti_alias="ideal"),
    trap("stiff, 10 kHz", 10_000, 200_000, 1),
    lever("lever, Q 50", 17_000, 50, 200_000, 2, floor_v2_per_hz=1e-11),
    lever("lever, one second, 3 modes", 12_000, 30, 1_000_000, 1, modes=3, floor_v2_per_hz=1e-11),
    lever("lever, Q 400", 70_000, 400, 500_000, 1, floor_v2_per_hz=1e-11),
    lever("lever, Q 5000", 20_000, 5000, 60_000, 20, IN_VACUUM, floor_v2_per_hz=1e-10),
    lever("lever, Q 50,000", 50_000, 50_000, 125_000, 60, IN_VACUUM, floor_v2_per_hz=1e-9),
    lever("lever in water, Q 2", 8000, 2, 200_000, 2, IN_WATER, floor_v2_per_hz=1e-10),
    lever("lever, Q 0.3", 2000, 0.3, 100_000, 3, IN_WATER, liquid_line_shape=False, floor_v2_per_hz=1e-11),
]

USUAL_TRAP = trap("trap", 500, 78_125, 10, anti_alias="cliff", **DIODE)
WEAK_TRAP = trap("weak trap", 40, 10_000, 30)
USUAL_LEVER = lever("lever", 17_000, 50, 200_000, 3, floor_v2_per_hz=1e-11)
WET_LEVER = lever("lever in water", 8000, 2, 200_000, 3, IN_WATER, floor_v2_per_hz=1e-10)
SHARP_LEVER = lever("high-Q lever", 20_000, 5000, 60_000, 20, IN_VACUUM, floor_v2_per_hz=1e-10)


def disturbed(case, name, *script, **settings):
    return replace(case, name=f"{case.name}, {name}", settings=case.settings | settings | {"script": script})


MAINS, PUMP, DRIFT = {"kind": "mains"}, {"kind": "pump"}, {"kind": "drift"}
GLITCH = {"kind": "glitch", "at_s": 1.3}

# Each should give the right value, and call it good.
NUISANCES = [
    disturbed(USUAL_TRAP, "mains", MAINS),
    disturbed(USUAL_TRAP, "strong mains, 20 harmonics", MAINS | {"amplitude_sigma": 3, "harmonics": 20}),
    disturbed(USUAL_TRAP, "faint mains", MAINS | {"amplitude_sigma": 0.1, "frequency_hz": 60}),
    disturbed(USUAL_TRAP, "pump near the corner", PUMP),
    disturbed(USUAL_TRAP, "drift", DRIFT),
    disturbed(USUAL_TRAP, "floor", floor_v2_per_hz=1e-9),
    disturbed(USUAL_TRAP, "aliasing", anti_alias="none"),
    disturbed(USUAL_TRAP, "offset and ADC steps", offset_v=8.0, adc_step_v=3e-4),
    disturbed(USUAL_TRAP, "one glitch", GLITCH),
    disturbed(USUAL_TRAP, "lost samples", {"kind": "lost", "at_s": 2}),
    disturbed(USUAL_TRAP, "all of these", MAINS, PUMP, DRIFT, GLITCH, floor_v2_per_hz=1e-9, offset_v=8.0),
    disturbed(WEAK_TRAP, "mains", MAINS),
    disturbed(WEAK_TRAP, "drift", DRIFT),
    disturbed(USUAL_LEVER, "mains, drift, glitch", MAINS, DRIFT, GLITCH),
    disturbed(USUAL_LEVER, "pump below the peak", PUMP),
    disturbed(WET_LEVER, "mains, drift, pump", MAINS, DRIFT, PUMP),
]

# None may be good; those marked True hold nothing thermal, and must be invalid.
FAULTS = [
    (disturbed(USUAL_TRAP, "no bead", {"kind": "no_bead"}), True),
    (disturbed(USUAL_TRAP, "no bead, drift, mains", {"kind": "no_bead"}, DRIFT, MAINS), True),
    (disturbed(USUAL_TRAP, "stuck", {"kind": "stuck"}), True),
    (disturbed(USUAL_TRAP, "stuck from half-way", {"kind": "stuck", "at_s": 5}), False),
    (disturbed(USUAL_TRAP, "bead leaves", {"kind": "no_bead", "at_s": 6}), False),
    (disturbed(USUAL_TRAP, "30% stiffer from half-way", {"kind": "stiffness", "at_s": 5, "factor": 1.3}), False),
    (disturbed(USUAL_TRAP, "clipped at 1.5σ", {"kind": "clipping"}), False),
    (disturbed(USUAL_TRAP, "clipped at 2.5σ", {"kind": "clipping", "limit_sigma": 2.5}), False),
    (disturbed(USUAL_TRAP, "saturated", {"kind": "saturation"}), False),
    (trap("corner above the band", 8000, 5000, 10, PLAIN_BEAD), False),
    (trap("corner below the band", 0.05, 10_000, 2), False),
    (disturbed(WEAK_TRAP, "50% stiffer from half-way", {"kind": "stiffness", "at_s": 15, "factor": 1.5}), False),
    (disturbed(USUAL_LEVER, "no resonance", {"kind": "no_bead"}, DRIFT), True),
    (disturbed(USUAL_LEVER, "driven", {"kind": "driven"}), True),
    (disturbed(USUAL_LEVER, "driven at its thermal amplitude", {"kind": "driven", "amplitude_sigma": 1.4}), True),
    (disturbed(WET_LEVER, "driven", {"kind": "driven"}), True),
    (disturbed(SHARP_LEVER, "driven", {"kind": "driven"}), True),
    (disturbed(USUAL_LEVER, "clipped at 1.5σ", {"kind": "clipping"}), False),
]
