import re
import tomllib

import pytest
from click.testing import CliRunner

from livekappa.cli.init import template
from livekappa.cli.main import main
from livekappa.daemon.config import Config


@pytest.mark.parametrize("probe", ["trap", "cantilever"])
@pytest.mark.parametrize("kind", ["simulator", "replay", "nidaq", "serial"])
def test_the_file_is_valid_and_every_default_that_it_shows_is_true(kind, probe):
    text = template(kind, probe).replace(".tdms'", ".npy'")
    config = Config.parse(tomllib.loads(text))
    assert (config.setup.probe.temperature_c is not None) == (kind == "simulator")
    paragraphs = [part for part in text.split("\n\n") if part.startswith("[")]
    uncommented = re.sub(r"(?m)^# (\w+ = [^ ])", r"\1", "\n".join(paragraphs))
    assert uncommented.count("\n# ") < text.count("\n# ") - 10
    assert Config.parse(tomllib.loads(uncommented)) == config


def test_it_never_overwrites(tmp_path):
    path = tmp_path / "rig.toml"
    assert CliRunner().invoke(main, ["init", "nidaq", str(path), "--probe", "Cantilever"]).exit_code == 0
    again = CliRunner().invoke(main, ["init", "serial", str(path)])
    assert (again.exit_code, Config.load(path).kind) == (2, "nidaq")
    assert "# [source.drive]" in path.read_text(encoding="utf-8")
