import click
import pytest

from livekappa.calibration.probes import Cantilever, Trap
from livekappa.calibration.setup import FitSettings
from livekappa.cli.options import given, parse_value, settings_options


@click.command()
@settings_options(Trap, Cantilever, FitSettings)
def command(**options):
    return given(options)


def test_only_what_was_given_arrives_and_in_its_settings_type():
    assert command([], standalone_mode=False) == {}
    line = "--temperature-c 0 --mode 2 --fluid Air --no-floor --band-hz 1 2 --exclude-hz 3 4 --exclude-hz 5 6"
    assert command(line.split(), standalone_mode=False) == {
        "temperature_c": 0.0,
        "mode": 2,
        "fluid": "air",
        "floor": False,
        "band_hz": (1.0, 2.0),
        "exclude_hz": ((3.0, 4.0), (5.0, 6.0)),
    }


@pytest.mark.parametrize(
    ("text", "value"),
    [("2", 2), (".5", 0.5), ("1e3", 1000.0), ("True", True), ("[1, 2]", [1, 2]), ("air", "air"), ("1,5", "1,5")],
)
def test_values_are_read_as_typed(text, value):
    assert (parse_value(text), type(parse_value(text))) == (value, type(value))
