"""The models of the five reference cases. `toolkit` is `livekappa.fit` or DeerLab, whose calls are the same."""

import numpy as np


def gaussian(x, center, std):
    return np.exp(-((x - center) ** 2) / (2 * std**2))


def peak(toolkit, x):
    model = toolkit.Model(lambda center, std: gaussian(x, center, std))
    model.center.set(lb=0, ub=10, par0=4.5)
    model.std.set(lb=0.05, ub=3, par0=1)
    return model


def _ringing(t, tau, omega, phase):
    return np.column_stack([np.exp(-t / tau) * np.cos(omega * t + phase), np.ones(len(t))])


def ringdown(toolkit):
    model = toolkit.Model(_ringing, constants="t")
    model.tau.set(lb=0.1, ub=20, par0=2)
    model.omega.set(lb=0.5, ub=10, par0=2.8)
    model.phase.set(lb=-3, ub=3, par0=0)
    model.addlinear("amplitude")
    model.addlinear("offset")
    return model


def linked_peaks(toolkit, x_1, x_2):
    return toolkit.link(toolkit.merge(peak(toolkit, x_1), peak(toolkit, x_2)), std=["std_1", "std_2"])


def kernel(s, r):
    return (r[1] - r[0]) * gaussian(s[:, None], r, 0.6)


def profile(toolkit, matrix, **bounds):
    model = toolkit.Model(lambda: matrix)
    model.addlinear("p", vec=matrix.shape[1], **bounds)
    return model


def roughness(toolkit, x, selection):
    penalty = toolkit.Penalty(lambda center, std: np.diff(gaussian(x, center, std), 2), selection)
    penalty.weight.set(lb=1e-3, ub=1e2)
    return penalty


def noisy_peak(seed=0, points=200, sigma=0.05):
    """x, and a peak with center 5, std 0.6 and scale 2."""
    x = np.linspace(0, 10, points)
    return x, 2 * gaussian(x, 5, 0.6) + np.random.default_rng(seed).normal(0, sigma, points)


def codes(result):
    return {diagnosis.code for diagnosis in result.diagnoses}
