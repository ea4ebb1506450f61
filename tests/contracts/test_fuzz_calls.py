"""Public calls on odd and extreme input: the right answer, or a refusal."""

import copy
import inspect

import numpy as np
import pandas as pd
import scipy.sparse
from hypothesis import given, note
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastls
from contracts.calls import CALLS, model_of, shared
from contracts.fuzzing import ODD, cases, damaged, damages, has_nan, refusal_allowed, seeds
from contracts.state import fingerprint, leaves, replaced
from reference.linear import minimum_norm

FORMS = [np.asarray] * 4 + [np.ndarray.tolist, np.ma.masked_invalid, pd.DataFrame, scipy.sparse.coo_array]


def in_any_form(value, rng):
    try:
        return FORMS[rng.integers(len(FORMS))](value) if isinstance(value, np.ndarray) else value
    except (ValueError, TypeError):
        return value


def with_odd_option(function, model, rng, column):
    """Sets one of the model's parameters, or else returns one of the function's keywords."""
    parameters = inspect.signature(function).parameters.values()
    keywords = [each.name for each in parameters if each.default is not each.empty]
    names = keywords + list(model.get_params() if hasattr(model, "get_params") else ())
    if not names:
        return {}
    name, value = names[rng.integers(len(names))], ODD[rng.integers(len(ODD))]
    if name == "sample_weight" and rng.random() < 0.8:
        value = column
    if name == "n_epochs" and type(value) is int:
        value = min(value, 20)  # More is a fair request for a very long fit.
    note(f"{name}={value!r}")
    if name in keywords:
        return {name: value}
    model.set_params(**{name: value})
    return {}


def answers(result):
    """The numbers that a user would go on with. Fits that lack rows are NaN by definition."""
    if isinstance(result, fastls.Fits):
        return [part[result.rank > 0] for part in (result.coef, result.intercept, result.rss)]
    if isinstance(result, fastls.Moments):
        return answers(result.solve())
    if isinstance(result, fastls.FMLPRegressor):
        return [result.predict(np.zeros((1, result.n_features_in_)))]
    if hasattr(result, "__dict__"):
        return [value for name, value in vars(result).items() if name.startswith(_ANSWERS)]
    # The ids that come with scores are padded with NaN if they are floats.
    return [leaf for _, leaf in leaves(result[1:] if isinstance(result, tuple) else result)]


_ANSWERS = ("coef", "intercept", "rss", "alpha_", "best_score_", "user_f", "item_f", "user_b", "item_b")


@cases(0.2)
@given(st.sampled_from(list(CALLS)), damages, st.booleans(), seeds)
def test_an_odd_argument_gives_numbers_or_is_refused_without_a_trace(name, damage, option, seed):
    rng, job = np.random.default_rng(seed), shared(name, "small")
    model, arguments, keywords = copy.deepcopy(model_of(job)), job.args, job.keywords
    function = job.func if model is None else getattr(model, job.func.__name__)
    if option:
        n_rows = len(arguments[-1 if name.startswith("fmlp") else 0]) if name.startswith("l") else 30
        keywords = keywords | with_odd_option(function, model, rng, damaged(rng.random(n_rows), damage, rng))
    elif arguments:
        found = leaves(arguments) if name.startswith("fmlp") else [((i,), a) for i, a in enumerate(arguments)]
        path, leaf = found[rng.integers(len(found))]
        note(f"damaged {path}")
        if scipy.sparse.issparse(leaf):
            leaf = leaf.toarray()
        arguments = replaced(arguments, path, in_any_form(damaged(leaf, damage, rng), rng))

    before, results = fingerprint(model), []
    with refusal_allowed():
        results.append(function(*arguments, **keywords))
        assert not any(map(has_nan, answers(results[0])))
    assert results or fingerprint(model) == before


def in_chunks(X, y, *, fit_intercept, sample_weight):
    parts = (fastls.Moments().update(X[i::3], y[i::3], sample_weight[i::3]) for i in range(3))
    return sum(parts).solve(fit_intercept=fit_intercept)


def among_empty_columns(X, y, **options):
    rows = scipy.sparse.csr_array(X)
    rows.resize(len(X), 2100)
    return fastls.lstsq(rows, y, **options)


ROUTES = {
    "dense": fastls.lstsq,
    "sparse": lambda X, y, **options: fastls.lstsq(scipy.sparse.csr_array(X), y, **options),
    "iterative": among_empty_columns,
    "chunks": in_chunks,
    "path": lambda X, y, **options: fastls.ridge_path(X, y, [1, 0], **options)[1],
    "grouped": lambda X, y, **options: fastls.grouped(X, y, np.zeros(len(y), int), **options)[0],
    "rolling": lambda X, y, **options: fastls.rolling(X, y, None, min_rows=1, **options)[-1],
}
exponents = st.sampled_from([0, 0, 0, 0, 60, -60, 200, -200, 520, -520, 990, -990])


@cases(0.15)
@given(st.sampled_from(list(ROUTES)), st.tuples(exponents, exponents, exponents), st.booleans(), seeds)
def test_fitted_values_are_right_in_any_units_or_refused(route, powers, fit_intercept, seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, 12), rng.choice([1, 2, 3, 5, 18])
    X, y = rng.integers(-2, 3, (n, p)) * (rng.random(p) < 0.9), rng.integers(-9, 10, n)
    weights = np.append(1, rng.integers(0, 3, n - 1))
    coef, intercept = minimum_norm(X, y, fit_intercept=fit_intercept, sample_weight=weights)
    x_unit, y_unit, weight_unit = np.ldexp(1.0, powers)
    units, fits = x_unit * np.ldexp(1.0, rng.integers(-3, 4, p)), []
    with refusal_allowed():
        options = {"fit_intercept": fit_intercept, "sample_weight": weights * weight_unit}
        fits.append(ROUTES[route](X * units, y * y_unit, **options))
    assert fits or max(map(abs, powers)) > 200
    # Slopes that float64 cannot hold round to zero, as they should.
    if fits and powers[1] - powers[0] > -1000:
        slopes = np.ldexp(fits[0].coef[:p], powers[0] - powers[1]) * (units / x_unit)
        fitted = X @ slopes + fits[0].intercept / y_unit
        assert_allclose(fitted[weights > 0], (X @ coef + intercept)[weights > 0], atol=1e-6)
        assert not has_nan(fits[0].rss)
