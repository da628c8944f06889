import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import livekappa.fit as dl
from livekappa import InputError
from tests.fit import cases

X = np.linspace(0, 10, 50)


def test_a_model_is_called_like_its_function():
    model = cases.ringdown(dl)
    expected = 2 * np.exp(-X / 3) * np.cos(4 * X + 0.5) + 1
    assert_allclose(model(X, 3, 4, 0.5, 2, 1), expected)
    assert_allclose(copy.deepcopy(model)(list(X), 3, 4, offset=1, amplitude=2, phase=0.5), expected)
    with pytest.raises(InputError, match="t, tau, omega, phase, amplitude, offset"):
        model(X, 3, 4)


def test_merge_and_link():
    model = dl.Model(cases.gaussian, "x")
    model.std.set(lb=0.1, par0=1)
    merged = dl.merge(model, model)
    assert merged.signature == ["x_1", "x_2", "center_1", "std_1", "center_2", "std_2", "scale_1", "scale_2"]
    merged.std_2.set(lb=0.2, ub=4)
    linked = dl.link(merged, std=["std_1", "std_2"], height=["scale_1", "scale_2"])
    assert (linked.std.lb, linked.std.ub, linked.std.par0) == (0.2, 4, 1)
    assert (model.std.lb, merged.std_1.lb, list(model.parameters)) == (0.1, 0.1, ["center", "std"])
    responses = linked(x_1=X, x_2=X[:30], center_1=3, center_2=4, std=0.5, height=-2)
    assert_allclose(responses[1], -2 * cases.gaussian(X[:30], 4, 0.5))

    # The two constants differ in length.
    result = dl.fit(linked, responses, X, X[:30], par0={"center_1": 3.3, "center_2": 4.2})
    assert_allclose([result.center_1, result.center_2, result.std, result.height], [3, 4, 0.5, -2])


def test_linking_within_one_model():
    model = dl.Model(lambda x: np.column_stack([x, np.ones(len(x)), x**2]), "x")
    for name in "abc":
        model.addlinear(name)
    result = dl.fit(dl.link(model, both=["a", "c"]), 3 * (X + X**2) + 7, X)
    assert_allclose([result.both, result.b], [3, 7])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: dl.Model(cases.gaussian, "t"), "unknown constant 't'"),
        (lambda m: dl.Model(lambda *p: p), "name each parameter"),
        (lambda m: dl.Model(lambda parts: parts), "cannot be named"),
        (lambda m: dl.fit(dl.Model(lambda stats=1: X**stats), X), "cannot be named"),
        (lambda m: m.tau.set(parr0=1), "did you mean 'par0'"),
        (lambda m: setattr(m, "tau", 3), "freeze"),
        (lambda m: m.addlinear("tau"), "already has"),
        (lambda m: dl.merge([m, m]), "separate arguments"),
        (lambda m: dl.link(m, a=["tau", "omga"]), "did you mean 'omega'"),
        (lambda m: dl.link(m, a=["tau", "offset"]), "all nonlinear"),
        (lambda m: dl.link(m, phase=["tau", "omega"]), "already has"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(cases.ringdown(dl))
