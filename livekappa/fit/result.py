"""What `fit` returns."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from livekappa.fit.assessment import Assessment
from livekappa.fit.descent import Minimum
from livekappa.fit.diagnosis import Diagnosis, diagnose_fit
from livekappa.fit.estimates import Estimates
from livekappa.fit.uncertainty import Uncertainty
from livekappa.physics.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FitResult(Estimates):
    """The fitted parameters and how well they fit. For a merged model, what describes a data set is a list.

    Attributes:
        model: The fitted response, masked points included; `modelUncert` is its uncertainty.
        residuals: y minus `model`.
        noiselvl: As given or estimated; the root mean square, if it varies from point to point.
        pseudo_error: The noise level that would make χ² equal its degrees of freedom.
        stats: The goodness of fit; `overall_stats` covers all the data sets together.
        regparam, penweights: The weights that were used.
        success, message, iterations: Whether the solver converged, why it stopped, and when.
        diagnoses: Whatever deserves a look, in words, the gravest first.
    """

    def __init__(
        self,
        assessment: Assessment,
        minimum: Minimum,
        uncertainty: Uncertainty,
        costs_of_starts: list[float],
        smoothed_unasked: bool,
    ) -> None:
        problem, data = assessment.problem, assessment.data
        self.assessment = assessment
        self._costs_of_starts, self._smoothed_unasked = costs_of_starts, smoothed_unasked
        responses = problem.curve.responses(minimum.values)
        self.model = self._each(responses)
        self.residuals = self._each([y - response for y, response in zip(data.whole, responses, strict=True)])
        levels = np.sqrt(data.sums(problem.noise.level**2) / data.sizes)
        self.pseudo_error = self._each((levels * assessment.scatter()).tolist())
        self.noiselvl = self.pseudo_error if problem.noise.origin == "residuals" else self._each(levels.tolist())
        statistics = [assessment.statistics(slice(n, n + 1)) for n in range(data.count)]
        self.stats = self._each(statistics)
        self.overall_stats = assessment.statistics(slice(None)) if data.count > 1 else statistics[0]
        self.regparam = float(problem.alpha)
        self.penweights = [float(weight) for weight in problem.penalty_weights]
        self.iterations = minimum.iterations
        super().__init__(problem.curve.model, problem.layout, uncertainty, minimum.converged, minimum.message)

    @cached_property
    def modelUncert(self) -> Any:
        return self._each(self._propagate(self.assessment.problem.curve.responses))

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        with np.errstate(all="ignore"):
            return diagnose_fit(self, self._costs_of_starts, self._smoothed_unasked)

    def plot(
        self,
        axis: Any = None,
        xlabel: str | None = None,
        gof: bool = False,
        *,
        ylabel: str | None = None,
        log: bool | None = None,
    ) -> Figure:
        """The data, the fit and its 95% band; with `gof`, also the residuals, their histogram and autocorrelogram.

        `axis` is by default the model's own x. `log` axes are the default for the log and gamma noise models.
        """
        from livekappa.fit.plots import plot_fit

        return plot_fit(self, axis, xlabel, ylabel, gof, log)

    def per_set(self, name: str) -> list[Any]:
        """An attribute as a list, however many data sets there are."""
        value = getattr(self, name)
        return value if self.assessment.data.count > 1 else [value]

    def _step_scale(self) -> Array:
        return self.assessment.step_scale()

    def _each(self, values: list[Any]) -> Any:
        return values if len(values) > 1 else values[0]
