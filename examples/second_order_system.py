"""Three attempts to fit the spectrum of a trapped bead, and what each fit's diagnoses say.

The bead is simulated: 3.2 µm of silica, sampled at 50 kS/s. Run this file to print the summaries and show the plots.
"""

import matplotlib.pyplot as plt

import livekappa.fit as lf
from livekappa import Trap
from livekappa.dsp import Welch
from livekappa.simulators.thermal import Simulator

SAMPLE_RATE_HZ = 50_000
CORNER_HZ = 230.0
LABELS = {"xlabel": "Frequency (Hz)", "ylabel": "Power density (V²/Hz)"}


def measure(seed):
    """Frequencies, their power densities, and the number of independent periodograms in each."""
    bead = Trap(bead_diameter_um=3.2, bead_density_kg_m3=2000, temperature_c=22, hydrodynamics=False)
    simulator = Simulator(bead, sample_rate_hz=SAMPLE_RATE_HZ, corner_hz=CORNER_HZ, anti_alias="ideal", seed=seed)
    welch = Welch(SAMPLE_RATE_HZ, segment_length=8192)
    welch.update(simulator.read(5 * SAMPLE_RATE_HZ)[0])
    spectrum = welch.spectrum()
    # A Hann window spoils the first bins and correlates neighbours. Every other bin is all but independent.
    frequency_hz, psd = spectrum.frequency_hz[3::2], spectrum.psd[3::2]
    band = frequency_hz <= 5000
    return frequency_hz[band], psd[band], 1 / spectrum.covariance[0]


def attempts(seed=0):
    """The three fits, by name, and a plot of the guess that the first two start from."""
    frequency_hz, psd, averages = measure(seed)

    # The bead's mass and drag put f0 at some kilohertz; the first knee, at f0/(2 zeta), can be read off the plot.
    full = lf.second_order_system()
    full.f0.set(par0=6000)
    full.zeta.set(par0=10)
    full.P0.set(unit="V²/Hz")
    guess = lf.plot_guess(full, psd, frequency_hz, log=True, **LABELS)

    overdamped = lf.overdamped_system()
    overdamped.fc.set(par0=500)
    overdamped.P0.set(unit="V²/Hz")

    return guess, {
        # The curve looks fine, but a spectrum's noise is in proportion to it, so only the lowest frequencies count.
        "Second-order system, linear": lf.fit(full, psd, frequency_hz),
        # Now the residuals are even. But the second knee lies far above the band, so f0 and zeta trade off.
        "Second-order system, in log space": lf.fit(full, psd, frequency_hz, noise="log", averages=averages),
        # Without the second knee, all is well.
        "Overdamped limit, in log space": lf.fit(overdamped, psd, frequency_hz, noise="log", averages=averages),
    }


def main():
    _, results = attempts()
    for title, result in results.items():
        print(f"\n{title}\n{result}")
        result.plot(gof=True, log=True, **LABELS).suptitle(title)
    plt.show()


if __name__ == "__main__":
    main()
