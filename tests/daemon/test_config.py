import pytest

from livekappa.calibration.probes import Cantilever
from livekappa.daemon.config import Config, load_tables
from livekappa.daemon.endpoints import is_local, normalised
from livekappa.errors import InputError

SOURCE = '[source]\nkind = "simulator"\n'
RIG = """\
[source]
kind = "replay"
path = "data/bead.npy"   # 25 °C
sample_rate_hz = 78125

[probe]
kind = "trap"
bead_diameter_um = 1.0
temperature_c = 25

[channels.z]
kind = "cantilever"

[record]
path = "out/run.tdms"
"""


def load(folder, text, encoding="utf-8", newline="\n"):
    path = folder / "rig.toml"
    path.write_text(text, encoding=encoding, newline=newline)
    return Config.load(path)


def test_paths_are_relative_to_the_file_and_sockets_default_to_loopback(tmp_path):
    config = load(tmp_path, RIG)
    assert config.source.path == str(tmp_path / "data" / "bead.npy")
    assert config.recording_folder == tmp_path / "out"
    assert (config.publish.endpoint, config.publish.control) == ("tcp://127.0.0.1:5570", "tcp://127.0.0.1:5571")
    assert config.setup.for_channel("z")[0] == Cantilever(temperature_c=25)
    assert load(tmp_path, SOURCE).recording_folder == tmp_path


def test_a_file_from_notepad_reads_alike(tmp_path):
    assert load(tmp_path, RIG, "utf-8-sig", "\r\n") == load(tmp_path, RIG)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    with pytest.raises(InputError, match="UTF-8"):
        load(tmp_path, RIG, encoding)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", r"\[source\] needs a kind: one of simulator, replay"),
        ('[source]\nkind = "nidak"', "did you mean 'nidaq'"),
        ("[source]\nkind = 3", "kind = 3"),
        ('[source]\nkind = "replay"', r"\[source\] missing key 'path'"),
        (SOURCE + "sample_rate = 5", "did you mean 'sample_rate_hz'"),
        (SOURCE + "sample_rate_hz = -5", "sample_rate_hz = -5"),
        (SOURCE + "sample_rate_hz = inf", "sample_rate_hz = inf: expected a finite"),
        (SOURCE + "bead_diameter_um = 1", r"\[source\] unknown key 'bead_diameter_um'; it belongs under \[probe\]"),
        (SOURCE + "[record]\ninterval_s = 1", r"belongs under \[fit\]"),
        (SOURCE + '[probe]\nfluid = "oil"', "choose from 'air', 'water', 'vacuum'"),
        (SOURCE + "[probe]\nbead_diameter_um = nan", "finite"),
        (SOURCE + "[prob]", "did you mean 'probe'"),
        (SOURCE + "[[probe]]", "single brackets"),
        ("temperature_c = 25\n" + SOURCE, "outside any table"),
        (SOURCE + "[buffer]\nsize_mb = 0", r"\[buffer\] size_mb = 0"),
        (SOURCE + "[probe]\nbead_diameter_um = 1,5", "line 4.*decimals with a point"),
        (SOURCE + "[probe]\nbead_diameter_um = 1.5 um\n", "number alone"),
        (SOURCE + "[probe]\naxial = True", "lower case"),
        (SOURCE + "[probe]\nkind = trap", "in quotes"),
        (SOURCE + "[probe]\nkind = “trap”", "straight quotes"),
        (SOURCE + '[record]\npath = "C:\\data\\run.tdms"', "single quotes"),
        (SOURCE + '[record]\npath = "C:\\temp\\run.tdms"', "single quotes"),
        (SOURCE + '[publish]\nendpoint = "5570"', "not an address"),
        (SOURCE + '[publish]\nendpoint = "tcp://127.0.0.1:70000"', "not an address"),
        (SOURCE + '[publish]\nendpoint = "localhost:5571"', "its own port"),
        (SOURCE + '[publish]\ncontrol = "tcp://*:5571"', "livekappa keys"),
        (SOURCE + '[publish]\ncontrol = "tcp://*:5571"\nsecret_key = "a"', "go together"),
        (SOURCE + "channels = " + "[" * 40 + "]" * 40, "nested"),
        (SOURCE + "channels = " + "[" * 5000 + "]" * 5000, "nested"),
        (SOURCE + "#" * 1_000_000, "too large"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load(tmp_path, text)
    assert str(caught.value).startswith(str(tmp_path))
    assert "\n" not in str(caught.value)


def test_a_choice_may_have_any_letter_case(tmp_path):
    text = '[source]\nkind = "nidaq"\ninputs = {x = "Dev1/ai0"}\nsample_rate_hz = 1e5\nterminal = "RSE"\n'
    config = load(tmp_path, text + '[probe]\nfluid = "Water"\n[fit]\naveraging = "All"')
    assert (config.source.terminal, config.setup.probe.fluid, config.setup.fit.averaging) == ("rse", "water", "all")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.toml: no such file"):
        load_tables(tmp_path / "absent.toml")


def test_only_loopback_counts_as_local():
    assert all(map(is_local, ["tcp://127.0.0.1:1", "127.8.0.1:*", "tcp://localhost:1", "tcp://[::1]:1", "ipc://rig"]))
    assert not any(map(is_local, ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1", "eth0:1", "127.0.0.1.example:1"]))
    with pytest.raises(InputError):
        normalised("tcp://127.0.0.1:1;0.0.0.0:2")
