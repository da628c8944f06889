"""Against NIST's certified values, the published Pearson-York line, and the DeerLab reference cases."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import livekappa.fit as dl
from tests.fit import cases, nist


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.NONLINEAR)
def test_nist_nonlinear(shared, name, start):
    x, y, table = nist.read(shared(f"data/nist/nonlinear/{name}.dat"))
    model = dl.Model(nist.NONLINEAR[name], "x", scale=False)
    result = dl.fit(model, y, x, par0=table[start])
    assert result.success
    assert nist.digits(result.param, table[2]) >= 6
    assert nist.digits(dl.fit(model, y, x, par0=table[start], reweight=True).paramUncert.std, table[3]) >= 3


@pytest.mark.parametrize("name", nist.LINEAR)
def test_nist_linear(shared, name):
    x, y, (values, errors) = nist.read(shared(f"data/nist/linear/{name}.dat"))
    if name == "Longley":
        matrix = np.column_stack([np.ones(len(y)), x])
        direct = dl.fit_basis(x, y, [lambda x: 1, *(lambda x, k=k: x[:, k] for k in range(6))])
    elif name.startswith("NoInt"):
        matrix, direct = x[:, None], dl.fit_basis(x, y, [lambda x: x])
    else:
        matrix, direct = x[:, None] ** np.arange(len(values)), dl.fit_polynomial(x, y, len(values) - 1)
    for result in (direct, dl.fit(cases.profile(dl, matrix), y)):
        assert nist.digits(result.param, values) >= 5
        assert_allclose(result.paramUncert.std, errors, rtol=1e-5, atol=0 if errors.all() else 1e-8)
        assert result.iterations == result.regparam == 0


def test_pearson_york(shared):
    case = json.loads(shared("reference/pearson_york.json").read_text(encoding="utf-8"))
    errors = {"noiselvl": np.array(case["wy"]) ** -0.5, "xerr": np.array(case["wx"]) ** -0.5}
    published = case["published"]
    nonlinear = dl.Model(lambda x, a=1, b=1: a + b * x, "x", scale=False)
    for result in (dl.fit_line(case["x"], case["y"], **errors), dl.fit(nonlinear, case["y"], case["x"], **errors)):
        assert_allclose(result.param, [published["a"], published["b"]], rtol=1e-7)
        assert_allclose(result.paramUncert.std, published["york2004_std_unscaled"], rtol=1e-6)
        assert result.stats["chi2red"] == pytest.approx(published["chi2_per_dof"], rel=1e-8)
        assert result.stats["p_value"] == pytest.approx(0.1573, abs=1e-4)
    scaled = dl.fit_line(case["x"], case["y"], reweight=True, **errors)
    assert_allclose(scaled.paramUncert.std, published["std_scaled_by_sqrt_chi2red"], rtol=1e-6)


@pytest.fixture(scope="module")
def reference(shared):
    found = json.loads(shared("reference/deerlab_cases.json").read_text(encoding="utf-8"))["cases"]
    return {case["name"]: case | {k: np.array(v) for k, v in case["data"].items()} for case in found}


def assert_same_estimates(result, run, **tolerance):
    for name, theirs in run["parameters"].items():
        assert_allclose(getattr(result, name), theirs["value"], **tolerance)


@pytest.mark.parametrize("name", ["gaussian", "constants", "merged_linked"])
def test_reference_fits(reference, name):
    case = reference[name]
    if name == "gaussian":
        arguments = cases.peak(dl, case["x"]), case["y"]
    elif name == "constants":
        arguments = cases.ringdown(dl), case["y"], case["t"]
    else:
        arguments = cases.linked_peaks(dl, case["x_1"], case["x_2"]), [case["y_1"], case["y_2"]]
    results = [dl.fit(*arguments, **run["call_keywords"]) for run in case["deerlab"]]
    for result, run in zip(results, case["deerlab"], strict=True):
        assert_same_estimates(result, run, rtol=1e-6)
        if "mask" not in run["call_keywords"]:
            assert result.noiselvl == pytest.approx(run["noiselvl"])
            assert_allclose(np.hstack(result.per_set("model")), np.hstack(run["fitted"]), atol=1e-6)
    truth, result = case["independent"], results[0]
    assert_allclose([getattr(result, n) for n in truth["names"]], truth["value"], rtol=1e-7)
    assert_allclose([getattr(result, f"{n}Uncert").std for n in truth["names"]], truth["std_known_sigma"], rtol=1e-6)
    for key in ("chi2", "dof", "chi2red"):
        assert result.overall_stats[key] == pytest.approx(truth[key], rel=1e-8)


def test_reference_tikhonov(reference):
    case = reference["tikhonov"]
    matrix, truth = cases.kernel(case["s"], case["r"]), case["independent"]
    for run in case["deerlab"]:
        if run["call_keywords"]["regparam"] in (0.1, "aic", "gcv"):
            result = dl.fit(cases.profile(dl, matrix, lb=run["lower_bound_on_p"]), case["y"], **run["call_keywords"])
            assert result.regparam == pytest.approx(run["regparam"], rel=0.01)
            assert_same_estimates(result, run, atol=3e-4)
    bounded, free = (
        dl.fit(cases.profile(dl, matrix, lb=lb), case["y"], noiselvl=0.01, regparam=0.1) for lb in (0, None)
    )
    assert_allclose(bounded.p, truth["p_alpha_0p1_nonnegative"], atol=1e-10)
    assert_allclose(free.p, truth["p_alpha_0p1"], atol=1e-10)
    assert 120 - free.stats["dof"] == pytest.approx(truth["trace_H_alpha_0p1"])
    assert free.stats["chi2red"] == pytest.approx(truth["chi2red_alpha_0p1"])


def test_reference_penalty(reference):
    case = reference["penalty"]
    penalty = cases.roughness(dl, case["x"], "aic")
    penalty.weight.freeze(3.0)
    result = dl.fit(cases.peak(dl, case["x"]), case["y"], noiselvl=0.1, penalties=penalty)
    assert result.penweights == [3.0]
    assert_allclose(result.param, [case["independent"][name] for name in ("center", "std", "scale")], rtol=1e-6)
    assert_same_estimates(result, case["deerlab"][0], rtol=1e-5)
