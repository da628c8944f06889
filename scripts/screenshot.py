"""Makes the pictures in docs/images, from the real window and report and a simulated trap. It takes a minute.

python scripts/screenshot.py
"""

from pathlib import Path

from PIL import Image

from livekappa import Control
from livekappa.calibration.report import save_report
from livekappa.clients.subscriber import Subscriber
from livekappa.clients.window import app
from livekappa.daemon.endpoints import ANY_FREE_PORT
from livekappa.daemon.service import Daemon

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
RUN_S = 58
RIG = {
    "source": {
        "kind": "simulator",
        "channels": ["x", "y"],
        "stiffness_pn_per_nm": 0.04,
        "diode_hz": 9000,
        "script": [
            {"kind": "stiffness", "factor": 1.25, "channels": ["y"]},
            {"kind": "pump", "frequency_hz": 2300, "amplitude_sigma": 0.15},
            {"kind": "stiffness", "at_s": 25, "factor": 1.2},
        ],
    },
    "probe": {"bead_diameter_um": 1.0, "bead_diameter_sd_um": 0.01, "temperature_c": 25, "temperature_sd_c": 0.3},
    "publish": {"endpoint": ANY_FREE_PORT, "control": ANY_FREE_PORT},
}


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    app.application(is_hidden=True)
    with Daemon(RIG) as daemon:
        window = app.Window(Subscriber(daemon.endpoint), Control(daemon.control_endpoint))
        app.pause(RUN_S)
        app.take_screenshot(window, (1366, 768), IMAGES / "window.png")
        window.close()
    save_report([window.feed.results["x"]], IMAGES / "report.png")
    for name in ("window.png", "report.png"):  # a third of the size, for the repository
        with Image.open(IMAGES / name) as picture:
            small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        small.save(IMAGES / name, optimize=True)


if __name__ == "__main__":
    main()
