import os
import subprocess
import sys

import pytest
from PIL import Image, ImageColor

from livekappa.calibration.display import VERDICT_COLOURS
from livekappa.daemon.endpoints import ANY_FREE_PORT
from livekappa.daemon.service import Daemon
from tests.daemon.rig import COMMAND, PATIENCE_S, free_endpoint, tables

NO_DISPLAY = {"DISPLAY": None, "WAYLAND_DISPLAY": None, "XDG_SESSION_TYPE": None, "QT_QPA_PLATFORM": None}
CLOSE_ONCE_DRAWN = """
import sys

if "view" in sys.orig_argv:
    from livekappa.clients.window.main import Window

    def show_and_close(window, update, show=Window.show_update):
        show(window, update)
        if window.feed.results:
            print("closing the window", flush=True)
            window.close()

    Window.show_update = show_and_close
"""


def livekappa(*arguments, **variables):
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, timeout=PATIENCE_S)


def refusal(*arguments, **variables):
    done = livekappa("view", "--endpoint", free_endpoint(), "--control", free_endpoint(), *arguments, **variables)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    return line


def test_a_screenshot_needs_no_display_and_shows_the_verdict(tmp_path):
    with Daemon(tables(fit={"interval_s": 0.25})) as daemon:
        addresses = ["--endpoint", daemon.endpoint, "--control", daemon.control_endpoint]
        done = livekappa("view", *addresses, "--size", "1200x700", "--screenshot", tmp_path / "a.png", **NO_DISPLAY)
    assert (done.returncode, done.stderr) == (0, "")
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.width / picture.height == pytest.approx(1200 / 700, rel=0.01)
        areas = {colour: area for area, colour in picture.convert("RGB").getcolors(2**24)}
    assert max(areas.get(ImageColor.getrgb(VERDICT_COLOURS[name][0]), 0) for name in ("good", "doubtful")) > 3000
    assert areas[ImageColor.getrgb("#56B4E9")] > 500  # the spectrum's dots


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_it_says_what_to_do():
    assert "no display" in (line := refusal(**NO_DISPLAY)) and "livekappa watch" in line


@pytest.mark.parametrize("package", ["PySide6", "pyqtgraph"])
def test_without_the_extra_it_says_what_to_install(tmp_path, package):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{package!r}] = None")
    assert package in (line := refusal(PYTHONPATH=tmp_path)) and "[view]" in line


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("--size", "big", "WIDTHxHEIGHT"), ("--screenshot", "a.gif", ".png"), ("--screenshot", "no/a.png", "no folder")],
)
def test_bad_options_are_named(option, value, cause):
    assert cause in refusal(option, value)


def test_closing_the_window_ends_the_demo(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CLOSE_ONCE_DRAWN)
    done = livekappa("demo", "--view", "--endpoint", ANY_FREE_PORT, "--control", ANY_FREE_PORT, PYTHONPATH=tmp_path)
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert "closing the window" in done.stdout
