"""The accuracy contract, on every rung of the ladder."""

import json
from decimal import Decimal

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastls
from reference import linear as reference

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def digits(found, certified):
    errors = [abs(Decimal(float(f)) / Decimal(c) - 1) for f, c in zip(found, certified, strict=True)]
    return float(-max(*errors, Decimal("1e-15")).log10())


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_nist_reaches_the_float64_ceiling(isa, reference_data, name, fit_intercept):
    problem = json.loads((reference_data / "nist/certified.json").read_text())[name]
    table = np.loadtxt(reference_data / f"nist/{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if problem["degree"] > 1:
        X = np.vander(X[:, 0], problem["degree"] + 1, increasing=True)[:, 1:]
    if problem["intercept"] and fit_intercept:
        fit = fastls.lstsq(X, y, fit_intercept=True)
        found = [fit.intercept, *fit.coef]
    else:
        found = fastls.lstsq(np.c_[np.ones(len(X)), X] if problem["intercept"] else X, y).coef
    assert digits(found, problem["coefficients"]) >= problem["float64_ceiling_digits"] - 0.5


def assert_as_accurate_as_qr(X, y, alpha, *, copies=1, storage=np.asarray, **options):
    """Copies of the rows scale the normal equations exactly, so a small solution serves a large fit."""
    truth, rss = reference.exact(X, y, alpha, **options)
    qr_error = reference.scaled_error(reference.householder(X, y, alpha, **options), truth, X, **options)
    weights = options["sample_weight"]
    fit = fastls.ridge(
        storage(np.tile(X, (copies, 1))),
        np.tile(y, copies),
        alpha * copies,
        fit_intercept=options["fit_intercept"],
        sample_weight=None if weights is None else np.tile(weights, copies),
    )
    error = reference.scaled_error(reference.parameters(fit, options["fit_intercept"]), truth, X, **options)
    assert error <= max(1e-12, 10 * qr_error)
    assert fit.rss / copies == pytest.approx(rss, rel=1e-7, abs=1e-33 * (y @ y))
    return fit


@pytest.mark.parametrize("copies", [1, 128, 8192])
@given(
    seed=st.integers(0, 2**32),
    p=st.integers(1, 10),
    spare_rows=st.integers(3, 30),
    log_condition=st.floats(0, 12),
    log_scale=st.sampled_from([0, 3, 12]),
    offset_share=st.sampled_from([0, 0.3, 1]),
    log_noise=st.sampled_from([-17, -12, -6, -2, 0, 3]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    alpha=st.sampled_from([0.0, 0.0, 1e-12, 1e-3, 1e4]),
)
def test_tall_fits_hold_the_contract(
    isa,
    copies,
    seed,
    p,
    spare_rows,
    log_condition,
    log_scale,
    offset_share,
    log_noise,
    weighted,
    fit_intercept,
    alpha,
):
    rng = np.random.default_rng(seed)
    n = p + spare_rows
    X = reference.conditioned(rng, n, p, 10**log_condition)
    # The offset takes up to what the condition leaves of twelve digits, so that the rank stays full.
    X += offset_share * 10 ** (offset_share * (12 - log_condition)) * rng.random(p)
    y = X @ (rng.standard_normal(p) * rng.choice([1, 1e-9], p)) + fit_intercept
    y += 10.0**log_noise * rng.standard_normal(n)
    X *= 10 ** rng.uniform(-log_scale, log_scale, p)
    weights = rng.lognormal(size=n) if weighted else None
    fit = assert_as_accurate_as_qr(
        X, y, alpha, copies=copies, fit_intercept=fit_intercept, sample_weight=weights
    )
    assert alpha > 0 or fit.rank == p


@given(
    seed=st.integers(0, 2**32),
    log_condition=st.floats(0, 10),
    offset=st.sampled_from([0, 100]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    alpha=st.sampled_from([1e-14, 1e-6, 1.0]),
)
def test_wide_ridge_holds_the_contract(isa, seed, log_condition, offset, weighted, fit_intercept, alpha):
    rng = np.random.default_rng(seed)
    X = (reference.conditioned(rng, 6, 17, 10**log_condition) + offset).round(11)
    weights = rng.integers(1, 9, 6) / 4 if weighted else None
    y = rng.standard_normal(6)
    truth, _ = reference.exact(X, y, alpha, fit_intercept=fit_intercept, sample_weight=weights)
    options = {"fit_intercept": fit_intercept, "sample_weight": weights}
    found = reference.parameters(fastls.ridge(X, y, alpha, **options), fit_intercept)
    qr_error = reference.scaled_error(reference.householder(X, y, alpha, **options), truth, X, **options)
    assert reference.scaled_error(found, truth, X, **options) <= max(1e-12, 10 * qr_error)


@pytest.mark.parametrize("density", [0.04, 0.5])
@pytest.mark.parametrize("noise", [1e-14, 1.0])
def test_sparse_fits_hold_the_contract(isa, density, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 99, (400, 12)) * (rng.random((400, 12)) < density) / 8
    X[:, 1] = X[:, 0] * (1 + 2.0**-25 * rng.integers(0, 9, 400))
    y = X.sum(axis=1) + noise * rng.standard_normal(400)
    weights = rng.integers(0, 4, 400).astype(float)
    assert_as_accurate_as_qr(
        X, y, 0.0, storage=scipy.sparse.csr_array, fit_intercept=True, sample_weight=weights
    )


@pytest.mark.parametrize("shape", [(30, 3), (20_000, 3), (5, 40)])
@pytest.mark.parametrize(
    ("x_unit", "y_unit", "w_unit"), [(2.0**-700, 1, 1), (2.0**700, 2.0**400, 1), (1, 1, 2.0**900)]
)
def test_extreme_units_only_rescale_the_answer(isa, shape, x_unit, y_unit, w_unit):
    rng = np.random.default_rng(0)
    X, y, w = rng.standard_normal(shape), rng.standard_normal(shape[0]), rng.random(shape[0])
    # The rows that the first guess of the scale looks at hide this column's size.
    X[:, 0] = 0
    X[1:3, 0] = 1, -1
    plain = fastls.lstsq(X, y, fit_intercept=True, sample_weight=w)
    fit = fastls.lstsq(X * x_unit, y * y_unit, fit_intercept=True, sample_weight=w * w_unit)
    np.testing.assert_allclose(fit.coef * x_unit / y_unit, plain.coef, rtol=1e-10)
    assert fit.rank == plain.rank


def test_weights_that_dwell_far_from_the_median_row(isa):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((32, 2))
    X[-8:] += 1e7
    weights = np.where(X[:, 0] > 1e6, 1, 1e-20)
    y = X @ [1, -1] + rng.standard_normal(32)
    assert_as_accurate_as_qr(X, y, 0.0, copies=1024, fit_intercept=True, sample_weight=weights)
