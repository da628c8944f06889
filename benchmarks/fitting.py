"""The fitting toolkit beside DeerLab and lmfit. Each timing covers the fit, its errors and its statistics."""

import tracemalloc
import warnings
from functools import partial

import deerlab
import lmfit
import numpy as np

import livekappa.fit as ours
from benchmarks.timing import compare, duration, median_seconds, race, row
from tests.fit import cases

BUDGET_S = 0.4
RNG = np.random.default_rng(1)


def noisy(y, sigma):
    return y + RNG.normal(0, sigma, len(y))


def run(toolkit, build, *data, penalty=None, **options):
    """DeerLab alters its arguments, so both sides build them afresh."""
    if penalty:
        options["penalties"] = penalty(toolkit)
    return toolkit.fit(build(toolkit), *data, **options).paramUncert.std


def against_deerlab(job, target, *arguments, **options):
    ours_s, peer_s = (median_seconds(partial(run, kit, *arguments, **options), BUDGET_S) for kit in (ours, deerlab))
    compare(job, ours_s, "DeerLab", peer_s, target)


def frozen_roughness(toolkit, x):
    penalty = cases.roughness(toolkit, x, "aic")
    penalty.weight.freeze(3.0)
    return penalty


def peak_data(points):
    x = np.linspace(0, 10, points)
    return x, noisy(2 * cases.gaussian(x, 5, 0.6), 0.05)


def reference_cases():
    for points, target in ((200, "2x"), (1000, "10x")):
        x, y = peak_data(points)
        against_deerlab(f"fit: peak, {points} points", target, partial(cases.peak, x=x), y, noiselvl=0.05)

    t = np.linspace(0, 8, 250)
    y = noisy(1.5 * np.exp(-t / 2.5) * np.cos(3 * t + 0.4) + 0.3, 0.03)
    against_deerlab("fit: ringdown with a constant", "2x", cases.ringdown, y, t, noiselvl=0.03, reg=False)

    x_1, x_2 = np.linspace(0, 10, 150), np.linspace(2, 9, 100)
    both = [noisy(cases.gaussian(x_1, 4, 0.7), 0.02), noisy(3 * cases.gaussian(x_2, 5.5, 0.7), 0.1)]
    linked = partial(cases.linked_peaks, x_1=x_1, x_2=x_2)
    against_deerlab("fit: two linked peaks", "2x", linked, both, noiselvl=[0.02, 0.1], reg=False)

    r = np.linspace(0, 10, 50)
    matrix = cases.kernel(np.linspace(0, 10, 120), r)
    y = noisy(matrix @ (cases.gaussian(r, 3.5, 0.5) + 0.6 * cases.gaussian(r, 6, 0.8)), 0.01)
    for name, bounds, regparam in (("fixed", {}, 0.1), ("aic", {}, "aic"), ("aic, non-negative", {"lb": 0}, "aic")):
        profile = partial(cases.profile, matrix=matrix, **bounds)
        against_deerlab(f"fit: Tikhonov, {name}", "2x", profile, y, noiselvl=0.01, regparam=regparam)

    x = np.linspace(0, 10, 100)
    y = noisy(cases.gaussian(x, 5, 0.4), 0.1)
    penalties = {name: partial(cases.roughness, x=x, selection=name) for name in ("aic", "icc")}
    for name, penalty in ({"fixed": partial(frozen_roughness, x=x)} | penalties).items():
        against_deerlab(f"fit: penalty, {name}", "2x", partial(cases.peak, x=x), y, noiselvl=0.1, penalty=penalty)


def lmfit_peak(x, y):
    model = lmfit.Model(lambda x, center, std, scale: scale * cases.gaussian(x, center, std))
    start = model.make_params(
        center={"value": 4.5, "min": 0, "max": 10}, std={"value": 1, "min": 0.05, "max": 3}, scale=1
    )
    return model.fit(y, start, x=x)


def decay(x, height, tau, offset):
    return height * np.exp(-x / tau) + offset


def ringing(x, height, tau, omega, phase, offset):
    return height * np.exp(-x / tau) * np.cos(omega * x + phase) + offset


def fit_plainly(function, x, y, start):
    return ours.fit(ours.Model(function, "x"), y, x, par0=start).paramUncert.std


def lmfit_plainly(function, x, y, start):
    model = lmfit.Model(function)
    return model.fit(y, x=x, **dict(zip(model.param_names, start, strict=True)))


def plain_functions():
    """Every parameter is an argument, as a user of lmfit would write it."""
    for function, truth, start in (
        (decay, [3, 2, 1], [1, 1, 0.5]),
        (ringing, [1.5, 2.5, 3, 0.4, 0.3], [1, 2, 2.8, 0.1, 0.1]),
    ):
        for points in (100, 10_000, 100_000):
            x = np.linspace(0, 10, points)
            problem = function, x, noisy(function(x, *truth), 0.05), start
            ours_s, peer_s = race(partial(fit_plainly, *problem), partial(lmfit_plainly, *problem))
            compare(f"fit: {function.__name__}, {points:,} points", ours_s, "lmfit", peer_s, "2x")


def growth():
    for points in (100, 10_000, 100_000, 1_000_000):
        x, y = peak_data(points)
        job = partial(run, ours, partial(cases.peak, x=x), y, noiselvl=0.05)
        seconds, peer_s = race(job, partial(lmfit_peak, x, y))
        compare(f"fit: peak, {points:,} points", seconds, "lmfit", peer_s, "2x")
        if points >= 10_000:
            tracemalloc.start()
            job()
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            row("  for each point", f"{duration(seconds / points)}, {peak_bytes / points:.0f} bytes", "constant")


def main():
    warnings.simplefilter("ignore")
    reference_cases()
    plain_functions()
    growth()


if __name__ == "__main__":
    main()
