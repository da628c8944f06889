"""Chooses among the models that could describe one band, and measures how far the best of them falls short."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from livekappa.calibration.likelihood.model import Data, Layout, Model, Solution
from livekappa.calibration.likelihood.scoring import (
    AMPLITUDE,
    COUPLING,
    DIODE_ALPHA_SQUARED,
    DIODE_FREQUENCY,
    FREQUENCY,
    PARAMETERS,
    QUALITY,
    ROLLOFF,
)
from livekappa.calibration.likelihood.shapes import Shape
from livekappa.physics.arrays import Array

# The fall in deviance that each term must earn. Aliasing has no parameter, and only has to break a tie.
PENALTIES = {
    "diode": 7.0,
    "aliasing": 1.0,
    "blur": 5.0,
    "floor": 6.0,
    "drift": 8.0,
    "rolloff": 8.0,
    "ac_coupling": 11.0,
}
RARE_TERMS = ("drift", "rolloff", "ac_coupling")
PROMISING_SHARE = 0.4  # of its penalty, by which a rare term may fall short and still be tried with the others
# A term that just failed to earn its place may well be there, so rivals are weighed with lighter penalties.
RIVAL_PENALTY_SHARE = 0.4
# A diode or drift can mimic the probe, and push its frequency above the diode's own or out of the band.
SWAPPED_PENALTY, IMPLAUSIBLE_PENALTY = 6.0, 10.0
FILTER_CLEARANCE = 2.5  # the least ratio of a fitted filter's cut-off and the corner
INCUMBENT_BONUS = 3.0  # keeps a live choice from flickering
CLEAR_MARGIN = 6.0
POOR_P_VALUE = 1e-3


class Choice(NamedTuple):
    """The best model over one band, with its rivals."""

    best: Solution
    rivals: list[Solution]
    data: Data  # without the model error
    model_error: float

    @property
    def widened(self) -> Data:
        return self.data.with_model_error(self.model_error)

    def weights(self) -> Array:
        """How far the data support each rival."""
        scores = np.array([_penalised(rival, RIVAL_PENALTY_SHARE) for rival in self.rivals])
        weights = np.exp((scores.min() - scores) / 2) if math.isfinite(scores.min()) else np.ones(len(scores))
        return weights / weights.sum()

    def rival_covariance(self) -> Array:
        """What the choice of model adds to the covariance of the probe's own parameters."""
        own = slice(FREQUENCY, QUALITY + 1)
        best, total = self.best, np.zeros((PARAMETERS, PARAMETERS))
        for weight, rival in zip(self.weights(), self.rivals, strict=True):
            shift = (rival.parameters - best.parameters)[own]
            # A remote rival of little weight lies outside any 95% interval, yet would dominate a variance.
            if weight > (0.15 if np.abs(shift).max() > 0.1 else 0.01):
                total[own, own] += weight * np.outer(shift, shift)
            if weight > 0.05 and _completes_aliases_and_floor(rival, best):
                widening = (rival.covariance() - best.covariance())[own, own]
                total[own, own] += weight * widening * (widening.diagonal().min() >= 0)
        return total


class Candidates(NamedTuple):
    """Each shape with each combination of terms. `terms` says whether to try each one off, on, or both ways."""

    shapes: Sequence[Shape]
    terms: dict[str, tuple[bool, ...]]
    incumbent: str | None

    def choose(self, layout: Layout, data: Data, start: Solution) -> Choice:
        rivals = self._fit_all(layout, data, start)
        best = min(rivals, key=self._score)
        residuals = data.residuals(best.curve)
        if data.p_value(float(residuals @ residuals), best.model.dof) > POOR_P_VALUE:
            return Choice(best, rivals, data, 0.0)
        # The misfit of precise bins would otherwise decide the choice, so it is made again with a model error.
        best, model_error = _with_model_error(data, best)
        rivals = self._fit_all(layout, data.with_model_error(model_error), best)
        best, model_error = _with_model_error(data, min(rivals, key=self._score))
        return Choice(best, rivals, data, model_error)

    def _fit_all(self, layout: Layout, data: Data, start: Solution) -> list[Solution]:
        """A rare term joins the combinations only if it earns its place beside the best without it."""
        options = {term: tried[:1] if term in RARE_TERMS else tried for term, tried in self.terms.items()}
        solutions = [_fit(layout, data, *candidate, start) for candidate in self._combinations(options)]
        for term in (term for term in RARE_TERMS if len(self.terms.get(term, ())) > 1):
            best = min(solutions, key=self._score)
            tried = best.model.shape, best.model.terms | {term}
            starts = (best, start) if term in start.model.terms else (best,)
            solutions.append(added := min((_fit(layout, data, *tried, near) for near in starts), key=self._score))
            if self._score(added) < self._score(best) + PROMISING_SHARE * PENALTIES[term]:
                others = (other for other in self._combinations(options | {term: (True,)}) if other != tried)
                solutions += [_fit(layout, data, *other, added) for other in others]
                if term in min(solutions, key=self._score).model.terms:
                    options[term] = (True,)
        # An earlier term may only have stood in for a later one.
        best = min(solutions, key=self._score)
        earlier = [term for term in RARE_TERMS if term in best.model.terms and len(self.terms[term]) > 1][:-1]
        return solutions + [_fit(layout, data, best.model.shape, best.model.terms - {term}, best) for term in earlier]

    def _combinations(self, options: dict[str, tuple[bool, ...]]) -> list[tuple[Shape, frozenset[str]]]:
        switches = [dict(zip(options, switch, strict=True)) for switch in product(*options.values())]
        return [(shape, frozenset(filter(switch.get, switch))) for shape in self.shapes for switch in switches]

    def _score(self, solution: Solution) -> float:
        return _penalised(solution, 1.0) - INCUMBENT_BONUS * (solution.model.name == self.incumbent)


def is_clearly_better(one: Solution, other: Solution) -> bool:
    return _penalised(one, 1.0) < _penalised(other, 1.0) - CLEAR_MARGIN


def is_plausible(solution: Solution) -> bool:
    frequency_hz = solution.model.layout.frequency_hz
    return solution.converged and frequency_hz[0] / 2 < math.exp(solution.parameters[FREQUENCY]) < frequency_hz[-1]


def is_swapped(solution: Solution) -> bool:
    """Whether a fitted diode cuts off below the corner, which is rare."""
    parameters = solution.parameters
    return DIODE_FREQUENCY in solution.model.free and parameters[DIODE_FREQUENCY] < parameters[FREQUENCY]


def refit_swapped(solution: Solution, data: Data) -> Solution:
    """The fit with the corner and the diode's cut-off exchanged, which for a Lorentzian gives the very same curve."""
    start = solution.parameters.copy()
    log_ratio = start[DIODE_FREQUENCY] - start[FREQUENCY]
    start[[FREQUENCY, DIODE_FREQUENCY]] = start[[DIODE_FREQUENCY, FREQUENCY]]
    start[AMPLITUDE] += 2 * log_ratio
    start[DIODE_ALPHA_SQUARED] *= math.exp(-2 * log_ratio)
    return solution.model.fit(data, solution.model.start_from(start))


def _completes_aliases_and_floor(rival: Solution, best: Solution) -> bool:
    """Aliases and a floor look much alike, so a fit with one of them is surer than it should be."""
    both = {"aliasing", "floor"}
    is_hinted = "aliasing" not in best.model.terms or rival.deviance < best.deviance - 1.5
    return is_hinted and both <= rival.model.terms and not both <= best.model.terms


def _fit(layout: Layout, data: Data, shape: Shape, terms: Iterable[str], near: Solution) -> Solution:
    model = Model(layout, shape, terms)
    solution = model.fit(data, model.start_from(near))
    if not is_swapped(solution):
        return solution
    return min(solution, refit_swapped(solution, data), key=lambda fit: _penalised(fit, 1.0))


def _penalised(solution: Solution, share: float) -> float:
    penalty = share * sum(PENALTIES[term] for term in solution.model.terms)
    penalty += IMPLAUSIBLE_PENALTY * (not is_plausible(solution)) + SWAPPED_PENALTY * is_swapped(solution)
    parameters = solution.parameters.tolist()
    corner_hz, rolloff, coupling = math.exp(parameters[FREQUENCY]), parameters[ROLLOFF], parameters[COUPLING]
    # Filters that close in on the corner could shape a bead out of white noise.
    if rolloff * (FILTER_CLEARANCE * corner_hz) ** 4 > 1 or coupling > (corner_hz / FILTER_CLEARANCE) ** 2:
        return math.inf
    return solution.deviance + penalty


def _with_model_error(data: Data, fit: Solution) -> tuple[Solution, float]:
    """The fit and its model error, each of which depends on the other."""
    for _ in range(3):
        model_error = data.model_error(fit.curve, fit.model.dof)
        fit = fit.model.fit(data.with_model_error(model_error), fit.parameters)
    return fit, model_error
