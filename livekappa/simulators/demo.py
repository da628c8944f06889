"""What is simulated for a user who says nothing: typical probes, and the experiment that `livekappa demo` plays."""

from typing import Any

TYPICAL_PROBES: dict[str, dict[str, Any]] = {
    "trap": {"bead_diameter_um": 1.0, "temperature_c": 25.0},
    "cantilever": {"temperature_c": 25.0, "fluid": "air", "sensitivity_nm_per_v": 50.0},
}


def demo_source_table() -> dict[str, Any]:
    """A `[source]` table: a bead arrives after 2 s, mains hum appears at 8 s, and the laser power steps up at 15 s."""
    return {
        "kind": "simulator",
        "sample_rate_hz": 100_000,
        "channels": ["x", "y"],
        "stiffness_pn_per_nm": 0.04,
        "script": [
            {"kind": "stiffness", "factor": 1.25, "channels": ["y"]},
            {"kind": "no_bead", "duration_s": 2},
            {"kind": "mains", "at_s": 8},
            {"kind": "stiffness", "at_s": 15, "factor": 1.5},
        ],
    }
