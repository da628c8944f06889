"""Plots one channel's spectrum and fit, live, with matplotlib.

python examples/live_plot.py [ENDPOINT [CHANNEL]]
"""

import sys

import matplotlib.pyplot as plt

from livekappa import subscribe
from livekappa.calibration.display import shown

endpoint = sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5570"
channel = sys.argv[2] if len(sys.argv) > 2 else "x"

figure, axes = plt.subplots(layout="constrained")
(data,) = axes.loglog([], [], ".", label="data")
(fit,) = axes.loglog([], [], label="fit")
axes.legend()

for result in subscribe(endpoint, channel=channel, until_ended=True):
    if not plt.fignum_exists(figure.number):  # the window has been closed
        break
    curves = result.curves
    if "psd" in curves:  # the very first results have no spectrum yet
        data.set_data(curves["frequency_hz"], curves["psd"])
        fit.set_data(curves["frequency_hz"], curves["fit"])
        axes.relim()
        axes.autoscale_view()
    axes.set(xlabel="Frequency (Hz)", ylabel=f"PSD ({result.signal_unit}²/Hz)")
    axes.set_title(f"{shown(result, 'stiffness') or 'no stiffness'} ({result.verdict})")
    plt.pause(0.01)
