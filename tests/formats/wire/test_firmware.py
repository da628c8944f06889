"""The C function in the manual makes packets that the decoder accepts."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from livekappa.formats.wire import WireLayout, codec_for

MAIN = """
#include <stdio.h>
int main(void) {
  uint16_t samples[SAMPLES];
  uint8_t wire[WIRE_BYTES];
  for (uint32_t index = 0; index < 600 * SAMPLES; index += SAMPLES) {
    for (int i = 0; i < SAMPLES; i++) samples[i] = index + i;
    size_t size = make_packet(wire, samples, index, 50000);
    if (size > WIRE_BYTES) return 1;
    for (size_t i = 0; i < size; i++) printf("%02x", wire[i]);
  }
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_manuals_packet_function(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "serial.md").read_text(encoding="utf-8")
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1] + MAIN, encoding="utf-8")
    subprocess.run(["cc", "-Wall", "-Werror", "-o", "main", "main.c"], cwd=tmp_path, check=True)
    wire = bytes.fromhex(subprocess.check_output([tmp_path / "main"], encoding="ascii"))
    codec = codec_for(WireLayout(format="cobs", sample_rate_hz=50_000, sample_type="uint16", volts_per_count=1))
    [run] = codec.decode(wire)
    np.testing.assert_array_equal(run.counts[:, 0], np.arange(600 * 128) % 2**16)
    assert codec.doubt is None
