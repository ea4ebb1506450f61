"""Hard tables, and the check that one fit of many is the fit of its own rows."""

import numpy as np
import pytest

import fastls
from reference import linear

KINDS = ["plain", "correlated", "timestamps", "perfect", "noise", "trap", "constant", "rare", "outliers"]


def table(kind, rng, n, p):
    X = rng.standard_normal((n, p))
    coef = rng.standard_normal(p)
    if kind == "correlated":
        X = X[:, :1] + 1e-4 * X
    elif kind == "trap":
        X = np.c_[X, np.eye(3)[rng.integers(0, 3, n)]][:, -max(p, 3) :][:, -p:]
    elif kind == "constant":
        X[:, 0] = 0.1
    elif kind == "rare":
        X[:, 0] = rng.random(n) < 0.05
    elif kind == "outliers":
        X[rng.random(n) < 0.03, 0] = 1e9
    y = (kind != "noise") * (1 + X @ coef) + (kind != "perfect") * rng.standard_normal(n)
    if kind == "timestamps":
        X[:, 0] = 1.7e9 + np.arange(n)
    return X, y


def weights(rng, n):
    return rng.exponential(size=n) * (rng.random(n) < 0.9)


def assert_fits_its_rows(fit, X, y, alpha=0.0, *, fit_intercept=False, sample_weight=None):
    """`fit` is what `ridge` gives for these rows, as far as two results as accurate as QR can differ."""
    single = fastls.ridge(X, y, alpha, fit_intercept=fit_intercept, sample_weight=sample_weight)
    assert (fit.rank, fit.n_rows) == (single.rank, single.n_rows)
    options = {"fit_intercept": fit_intercept, "sample_weight": sample_weight}
    found, expected = (linear.parameters(one, fit_intercept) for one in (fit, single))
    if np.any(found != expected):
        assert linear.scaled_error(found, expected, X, **options) <= 2e-12
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    floor = 1e-27 * (w @ (np.abs(X.reshape(len(y), -1)) @ np.abs(single.coef) + np.abs(y)) ** 2)
    assert fit.rss == pytest.approx(single.rss, rel=1e-7, abs=floor)
    assert fit.effective_dof == pytest.approx(single.effective_dof, rel=1e-7)
    # The noise is uncertain where the rss or the degrees of freedom that are left are at their rounding.
    if single.rss > 1e8 * floor and fit.n_rows - fit_intercept - fit.effective_dof > 1e-4:
        np.testing.assert_allclose(fit.stderr, single.stderr, rtol=1e-6)
        np.testing.assert_allclose(fit.intercept_stderr, single.intercept_stderr, rtol=1e-6)


def assert_as_accurate_as_qr(fit, X, y, alpha=0.0, **options):
    truth, _ = linear.exact(X, y, alpha, **options)
    qr_error = linear.scaled_error(linear.householder(X, y, alpha, **options), truth, X, **options)
    error = linear.scaled_error(linear.parameters(fit, options["fit_intercept"]), truth, X, **options)
    assert error <= max(1e-12, 10 * qr_error)


def graded(rng, n, p, log_condition, log_offset, log_noise):
    """A full-rank problem with the given condition, offsets and residual, in unlike units."""
    X = linear.conditioned(rng, n, p, 10.0**log_condition)
    y = X @ rng.standard_normal(p) + 10.0**log_noise * rng.standard_normal(n)
    offsets = 10.0 ** min(log_offset, 11 - log_condition) * rng.standard_normal(p)
    return (X + offsets) * 10.0 ** rng.uniform(-6, 6, p), y


FIELDS = ["coef", "intercept", "rss", "rank", "n_rows", "effective_dof", "stderr", "intercept_stderr"]


def assert_same_bits(one, other):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)


def unaligned(values):
    moved = np.frombuffer(bytearray(values.nbytes + 1), values.dtype, offset=1).reshape(values.shape)
    moved[...] = values
    return moved


def _frame(library):
    return lambda X: pytest.importorskip(library).DataFrame({f"c{j}": column for j, column in enumerate(X.T)})


# Other forms of a table of small whole numbers.
FORMS = {
    "column-major": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "uint8": lambda X: X.astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "list": np.ndarray.tolist,
    "pandas": _frame("pandas"),
    "nullable": lambda X: _frame("pandas")(X).astype("Int64"),
    "polars": _frame("polars"),
    "sparse": lambda X: pytest.importorskip("scipy.sparse").csc_array(X),
}
