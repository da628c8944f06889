"""Fits several channels at once, with one diode behind them all."""

import copy
from collections.abc import Sequence

import numpy as np

from livekappa.calibration import reasons
from livekappa.calibration.calibrator import Calibrator, Fitted
from livekappa.calibration.likelihood.model import Solution
from livekappa.calibration.likelihood.scoring import DIODE_ALPHA_SQUARED, DIODE_FREQUENCY
from livekappa.calibration.result import Result
from livekappa.fit.uncertainty import covariance_from_information
from livekappa.physics.arrays import Array

MOST_SWEEPS = 30
TOLERANCE = 1e-3  # the squared distance between the channels' diodes, in standard errors
CONFLICT_DEVIANCE = 14.0  # for each channel after the first; chance reaches it once in 1000


def with_shared_diode(calibrators: Sequence[Calibrator], results: Sequence[Result]) -> list[Result]:
    """The calibrators' latest results, with a joint fit in place of each that asks for `shared_diode`."""
    results = list(results)
    fits = {
        number: calibrator.fitted
        for number, calibrator in enumerate(calibrators)
        if calibrator.settings.shared_diode
        and calibrator.fitted
        and "diode" in calibrator.fitted.solution.model.terms
        and not any(reason.code in reasons.FATAL for reason in results[number].reasons)
    }
    if len(fits) < 2:
        return results
    names = ", ".join(results[number].channel for number in fits)
    with np.errstate(all="ignore"):
        solutions = joint_solutions(list(fits.values()))
    for place, number in enumerate(fits):
        if solutions:
            results[number] = calibrators[number].restate(solutions[place])
            results[number].notes.append(f"One diode was fitted to {names}.")
        else:
            results[number].notes.append(f"One diode does not suit {names}, so each was fitted with its own.")
    return results


def joint_solutions(fits: Sequence[Fitted]) -> list[Solution] | None:
    """The optimum of the joint likelihood, or None if one diode does not suit them all.

    Each channel in turn is refitted with the others' likelihoods, as Gaussians in the diode's parameters, for its
    prior. Where that settles their gradients cancel, so it is the joint optimum, and has the joint covariance.
    """
    solutions = [fit.solution for fit in fits]
    diode = [index for index in (DIODE_FREQUENCY, DIODE_ALPHA_SQUARED) if all(index in s.model.free for s in solutions)]
    if not diode:
        return solutions
    evidence = [_evidence(solution, diode) for solution in solutions]
    for _ in range(MOST_SWEEPS):
        for n, (_, data, alone) in enumerate(fits):
            belief = _prior(alone, diode) + sum(evidence) - evidence[n]
            model = copy.copy(alone.model)
            model.limits, model.prior_precision = model.limits.copy(), model.prior_precision.copy()
            model.prior_precision[np.ix_(diode, diode)] = belief[:, 1:]
            model.limits[3, diode] = np.linalg.solve(belief[:, 1:], belief[:, 0])
            solutions[n] = model.fit(data, solutions[n].parameters)
            if not solutions[n].converged:
                return None
            evidence[n] = _evidence(solutions[n], diode)
        offsets = np.array([(solution.parameters - solutions[0].parameters)[diode] for solution in solutions])
        if ((offsets @ (belief + evidence[-1])[:, 1:]) * offsets).sum() < TOLERANCE:
            cost = sum(_deviance(joint) - _deviance(fit.solution) for joint, fit in zip(solutions, fits, strict=True))
            return solutions if cost < CONFLICT_DEVIANCE * (len(fits) - 1) else None
    return None


def _gaussian(mean: Array, precision: Array) -> Array:
    """In the form in which independent ones add: a column of precision times mean, beside the precision."""
    return np.column_stack([precision @ mean, precision])


def _prior(solution: Solution, diode: list[int]) -> Array:
    return _gaussian(solution.model.limits[3, diode], solution.model.prior_precision[np.ix_(diode, diode)])


def _evidence(solution: Solution, diode: list[int]) -> Array:
    """What a channel's own data say of the diode, whatever its other parameters."""
    precision, _ = covariance_from_information(solution.covariance()[np.ix_(diode, diode)])
    return _gaussian(solution.parameters[diode], precision) - _prior(solution, diode)


def _deviance(solution: Solution) -> float:
    """Without the prior's part."""
    offset = (solution.parameters - solution.model.limits[3])[solution.model.free]
    return solution.deviance - float(offset @ solution.model.prior_precision[solution.model.free_pairs] @ offset)
