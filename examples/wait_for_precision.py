"""Waits until a channel's stiffness is good and known to 1%, and then prints it.

python examples/wait_for_precision.py [ENDPOINT [CHANNEL]]
"""

import sys
import time

from livekappa import subscribe

PRECISION = 0.01
PATIENCE_S = 300

endpoint = sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5570"
channel = sys.argv[2] if len(sys.argv) > 2 else "x"

deadline = time.monotonic() + PATIENCE_S
for result in subscribe(endpoint, channel=channel, timeout_s=30, until_ended=True, curves=False):
    stiffness = result.values.get("stiffness")
    # A frozen result is an old one that someone is holding.
    if result.verdict == "good" and not result.frozen and stiffness and stiffness.stderr <= PRECISION * stiffness.value:
        print(f"{stiffness.value:.5g} +/- {stiffness.stderr:.2g} {stiffness.unit}")
        sys.exit()
    if time.monotonic() > deadline:
        break
sys.exit(f"no good stiffness to {PRECISION:.0%}; the last result was\n{result}")
