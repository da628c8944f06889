"""The manual's examples run, its links lead somewhere, and its tables miss nothing."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from livekappa.calibration.probes import Cantilever, Trap
from livekappa.calibration.setup import FitSettings
from tests.daemon.rig import COMMAND

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    """One page's `python` blocks share their names. Fragments that need an instrument are marked `py`."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


def test_the_first_calibration_goes_as_the_page_says(tmp_path):
    commands = "".join(blocks("docs/first-calibration.md", "sh")).replace("\\\n", "").splitlines()
    for _, *arguments in map(shlex.split, commands):
        if arguments[0] == "run":  # the usual ports may be taken
            config = (tmp_path / "rig.toml").read_text(encoding="utf-8")
            free = re.sub(r'(?m)^(?:# )?((?:endpoint|control) = "tcp://127.0.0.1):\d+', r"\1:*", config)
            (tmp_path / "rig.toml").write_text(free, encoding="utf-8")
        done = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
        if arguments[0] in ("analyze", "run"):
            assert "good" in done.stdout
    assert (tmp_path / "bead.png").stat().st_size > 10_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"^```.*?^```", "", text(page), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_every_reason_is_explained():
    codes = set(re.findall(r'Reason\(\s*"(\w+)"', text("livekappa/calibration/reasons.py")))
    assert len(codes) > 20
    assert not codes - set(re.findall(r"^\| `(\w+)`", text("docs/verdicts.md"), re.MULTILINE))


@pytest.mark.parametrize("settings", [Trap, Cantilever, FitSettings])
def test_every_setting_is_described(settings):
    assert not [key for key in settings.__struct_fields__ if f"`{key}`" not in text("docs/configuration.md")]
