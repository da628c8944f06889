"""Accuracy and honesty, beside pylake with its default settings on the same data. Prints the tables of the docs."""

import argparse
import math
import warnings
from collections import Counter

import numpy as np

from benchmarks import grid
from benchmarks.live import follow, last_stale_s
from benchmarks.recordings import DATA, RESONATORS, TRAPS
from livekappa import Trap, calibrate, read
from livekappa.formats.contents import Samples

FIRST_SEED = 1_000_000  # the rules were tuned, and the tests run, on small seeds
PYLAKE_BAND_HZ = (100, 23_000)


def pylake_fit(samples, sample_rate_hz, probe):
    """`calibrate_force` with its defaults, changed only where it would refuse the record. None if it still does."""
    import lumicks.pylake as lk

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return lk.calibrate_force(
                samples,
                probe.bead_diameter_um,
                probe.temperature_c,
                sample_rate=sample_rate_hz,
                hydrodynamically_correct=probe.hydrodynamics,
                fit_range=(PYLAKE_BAND_HZ[0], min(PYLAKE_BAND_HZ[1], sample_rate_hz / 2)),
                fast_sensor=sample_rate_hz < 30_000,  # its diode's start value would lie past Nyquist
                # Its default of 2000 points a block leaves a short record nothing to fit.
                num_points_per_block=min(2000, max(1, len(samples) // 400)),
            )
        except (ValueError, RuntimeError):
            return None


def pylake_corner_hz(recording):
    import lumicks.pylake as lk
    from lumicks.pylake.force_calibration.power_spectrum import PowerSpectrum

    probe = Trap(**{key: recording.settings[key] for key in ("bead_diameter_um", "temperature_c")})
    with read(DATA / recording.file, sample_rate_hz=recording.settings.get("sample_rate_hz")) as contents:
        if isinstance(contents, Samples):
            return pylake_fit(contents.to_array()[0], contents.sample_rate_hz, probe).corner_frequency
        frequency_hz, psd = contents.frequency_hz, contents.psd[recording.channel]
    averages = int(contents.averages or 100)
    spectrum = PowerSpectrum(frequency_hz, psd, 2 * frequency_hz[-1], 1.0, num_points_per_block=averages)
    model = lk.PassiveCalibrationModel(
        probe.bead_diameter_um, temperature=probe.temperature_c, hydrodynamically_correct=True
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return lk.fit_power_spectrum(spectrum.in_range(*PYLAKE_BAND_HZ), model).corner_frequency


def table(title, *columns):
    print(f"\n## {title}\n")
    line(*columns)
    print("|" + "---|" * len(columns))


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


class Score:
    """Relative errors in stiffness, and whether each 95% interval held the truth."""

    def __init__(self):
        self.errors, self.covered, self.verdicts = [], [], Counter()

    def add(self, result, truth):
        self.verdicts[result.verdict] += 1
        if value := result.values.get("stiffness"):
            self.errors.append(value.value / truth - 1)
            self.covered.append(value.ci95[0] < truth < value.ci95[1])

    def add_pylake(self, fit, truth):
        if fit:
            self.errors.append(fit.stiffness * 1e-3 / truth - 1)
            self.covered.append(abs(fit.stiffness - truth * 1e3) < 1.96 * fit.stiffness_std_err)

    @property
    def rms(self):
        return math.sqrt(np.mean(np.square(self.errors))) if self.errors else math.nan

    @property
    def good(self):
        return self.verdicts["good"] / self.verdicts.total()

    def __str__(self):
        return f"{np.median(self.errors):+.1%}, {np.mean(self.covered):.0%}" if self.errors else "–"


def scores(case, seeds):
    """Ours over all the seeds, and pylake's over the first few."""
    ours, theirs = Score(), Score()
    for seed in range(seeds):
        samples, truth = case.record(FIRST_SEED + seed)
        ours.add(calibrate(samples, case.sample_rate_hz, case.probe), truth)
        if isinstance(case.probe, Trap) and seed < seeds // 4:
            theirs.add_pylake(pylake_fit(samples, case.sample_rate_hz, case.probe), truth)
    return ours, theirs


def real_recordings(_seeds):
    table("Real traps", "Recording", "Expected fc (Hz)", "livekappa", "Verdict", "pylake, default band")
    for recording in TRAPS:
        result, expected = recording.calibrate(), recording.frequency_hz
        ours, theirs = result.values["corner_frequency"].value, pylake_corner_hz(recording)
        line(recording.name, expected, f"{ours / expected - 1:+.1%}", result.verdict, f"{theirs / expected - 1:+.1%}")
    table("Real resonators", "Recording", "Listed f0 (Hz)", "livekappa", "Listed Q", "livekappa", "Verdict")
    for recording in RESONATORS:
        result, listed = recording.calibrate(), ", ".join(f"{round(q, 2):g}" for q in recording.qualities)
        found = [f"{result.values[name].value:.{digits}g}" for name, digits in SHOWN_DIGITS.items()]
        line(recording.name, recording.frequency_hz, found[0], listed, found[1], result.verdict)


SHOWN_DIGITS = {"resonance_frequency": 6, "quality_factor": 5}


def clean_records(seeds):
    table("Clean records", "Record", "Good", "Bias, coverage", "RMS error", "× Cramér-Rao", "pylake: bias, coverage")
    every = []
    for case in grid.GRID:
        ours, theirs = scores(case, seeds)
        line(case.name, f"{ours.good:.0%}", ours, f"{ours.rms:.2%}", f"{ours.rms / case.cramer_rao():.2f}", theirs)
        every.append(ours)
    covered = np.concatenate([score.covered for score in every])
    print(f"\nOver all: {np.mean([score.good for score in every]):.1%} good, coverage {covered.mean():.1%}")


def nuisances(seeds):
    table("Nuisances", "Record", "Good", "Bias, coverage", "RMS error", "pylake: bias, coverage")
    for case in grid.NUISANCES:
        ours, theirs = scores(case, seeds // 2)
        line(case.name, f"{ours.good:.0%}", ours, f"{ours.rms:.2%}", theirs)


def faults(seeds):
    table("Faults", "Record", "Verdicts", "Usual reason", "pylake's stiffness")
    for case, _ in grid.FAULTS:
        results = [case.calibrate(FIRST_SEED + seed)[0] for seed in range(seeds // 4)]
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in Counter(r.verdict for r in results).most_common())
        [(code, _)] = Counter(r.reasons[0].code if r.reasons else "" for r in results).most_common(1)
        theirs = "–"
        if isinstance(case.probe, Trap):
            samples, truth = case.record(FIRST_SEED)
            fit = pylake_fit(samples, case.sample_rate_hz, case.probe)
            theirs = f"{fit.stiffness * 1e-3 / truth:.3g} × the true one" if fit else "an exception"
        line(case.name, verdicts, f"`{code}`", theirs)


def following(seeds):
    table("Steps of 30%", "Corner (Hz)", "Last stale `good` result: median, worst (s)", "Limit (s)")
    for corner_hz, rate_hz in ((50, 10_000), (200, 50_000), (500, 78_125), (3000, 100_000)):
        case, step_s = grid.trap("", corner_hz, rate_hz, 0), max(5.0, 3000 / corner_hz)
        trials = [
            last_stale_s(case, FIRST_SEED + seed, 1.3 ** (-1) ** seed, step_s + seed / 77) for seed in range(seeds // 8)
        ]
        stale_s, limit_s = np.transpose(trials)
        line(corner_hz, f"{np.median(stale_s):.2f}, {stale_s.max():.2f}", f"{limit_s[0]:g}")
    table("An hour of steady signal", "Probe", "False restarts", "Good results")
    for case in (grid.USUAL_TRAP, grid.WEAK_TRAP, grid.USUAL_LEVER):
        restarts, verdicts = 0, Counter()
        for _, result, events in follow(case.simulator(FIRST_SEED), case.probe, 3600):
            restarts += len(events)
            verdicts[result.verdict] += 1
        line(case.name, restarts, f"{verdicts['good'] / verdicts.total():.1%}")


def averaging_modes(seeds):
    table("Averaging modes, live", "Mode", "Bias, coverage")
    case = grid.trap("", 500, 20_000, 0)
    for mode in ("auto", "all", "sliding", "exponential"):
        score, settings = Score(), {} if mode == "all" else {"averaging_s": 2.0}
        for seed in range(2 * seeds):
            simulator = case.simulator(FIRST_SEED + seed)
            *_, (_, result, _) = follow(simulator, case.probe, 8, 0.5, averaging=mode, **settings)
            score.add(result, simulator.truth()["stiffness"])
        line(f"`{mode}`", score)


PARTS = {
    part.__name__: part for part in (real_recordings, clean_records, nuisances, faults, following, averaging_modes)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--seeds", type=int, default=200, help="records for each clean case")
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.seeds)


if __name__ == "__main__":
    main()
