"""One short recording, for saving in every format."""

import numpy as np

from livekappa.formats.readers import read

RATE = 78125.0
COUNT = 700
TIME = np.arange(COUNT) / RATE
# Whole microvolts, so that every spelling is exact.
X, Y = np.random.default_rng(7).normal(0, 0.05, (2, COUNT)).round(6) + np.array([[0.0], [0.5]])
XY = np.array([X, Y])


def table(*columns, header="", separator=",", formats=None):
    formats = formats or ["%.7f"] * len(columns)
    rows = [
        separator.join(form % value for form, value in zip(formats, row, strict=True))
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([*header.splitlines(), *rows, ""])


def read_text(folder, text, *columns, name="data.csv", encoding="utf-8", **settings):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return read(path, *columns, **settings)


def assert_is_the_recording(samples, expected=XY, channels=None, atol=1e-12):
    assert samples.sample_rate_hz == RATE
    np.testing.assert_allclose(samples.to_array(), np.atleast_2d(expected), rtol=0, atol=atol)
    if channels:
        assert [name.lower() for name in samples.channels] == channels
