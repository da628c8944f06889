"""Uncertainty from refits to new data."""

from copy import copy

import numpy as np

from livekappa.fit.assessment import Assessment
from livekappa.physics.arrays import Array


def bootstrap_samples(assessment: Assessment, count: int, from_residuals: bool, seed: int | None) -> Array:
    """The parameters refitted to `count` new sets of data, with every weight held. Each sample is a row."""
    rng = np.random.default_rng(seed)
    problem, noise, fitted, data = copy(assessment.problem), assessment.noise, assessment.fitted, assessment.data
    # Residuals are smaller than the noise by the freedom that the fit has used.
    inflation = np.sqrt(assessment.points / np.maximum(assessment.dof, 1))
    pools = [assessment.scores[points] * factor for points, factor in zip(data.sets, inflation, strict=True)]
    pools = [pool - (np.median(pool) if problem.loss else pool.mean()) for pool in pools]
    sd = noise.sd(fitted, assessment.spread)
    level = noise.level * (assessment.scatter().repeat(data.sizes) if from_residuals else 1)
    samples = np.empty((count, len(assessment.values)))
    for sample in samples:
        if noise.is_relative:
            problem.y = fitted * rng.gamma(level**-2, level**2)
        elif from_residuals or problem.loss:
            problem.y = fitted + sd * np.concatenate([rng.choice(pool, len(pool)) for pool in pools])
        else:
            problem.y = rng.normal(fitted, sd)
        sample[:] = problem.minimize(assessment.values, roughly=True).values
    return samples
