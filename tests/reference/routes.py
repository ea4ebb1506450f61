"""Every route to a linear fit, on awkward tables, against answers in 300 digits.

A route takes a random generator and yields (quantity, error, tolerance). It yields nothing for a table whose
rank lies within its own rounding, since two answers are then right. For a long run, with a report:

    PYTHONPATH=python:tests python -m reference.routes 20000 [ROUTE ...]
"""

import sys
import warnings
from collections import defaultdict
from itertools import combinations

import numpy as np
import scipy.sparse

import fastls
from reference import linear
from reference.awkward import awkward
from reference.precise import Precise

ROUTES = {}
# Six digits, for everything but the coefficients.
DIGITS = 1e-6


def route(function):
    ROUTES[function.__name__] = function
    return function


def tall_table(rng, most=9):
    p = rng.integers(1, most)
    return awkward(rng, p + rng.integers(4, 50), p)


def some_alpha(rng):
    return float(rng.choice([0, 0, 1e-6, 1, 1e4]))


def is_clear(truth):
    """Whether every direction that is not exactly zero stands well above its columns' rounding."""
    table = truth.table
    w = np.ones(len(table.y)) if table.weights is None else table.weights
    for j in range(truth.p):
        column = table.X.iloc[:, j].to_numpy()
        values = column.astype(float)
        exact = column.dtype.kind != "f" or ((values % 1 == 0) & (abs(values) < 2**23)).all()
        spacing = 0 if exact or truth.alpha > 0 else np.finfo(column.dtype).eps
        centred = values - table.fit_intercept * np.average(values, weights=w)
        noise = max(30 * spacing * np.sqrt(w @ values**2), 1e-11 * np.sqrt(w @ centred**2))
        outside = truth.basis.get(j, np.sqrt(w @ centred**2) if np.ptp(values) else np.inf)
        if j not in truth.basis and spacing > 1e-10:  # The minimum norm follows its rounding.
            outside = min(outside, *truth.basis.values(), np.inf)
        if outside**2 + truth.alpha < noise**2:
            return False
    return True


def qr_error(truth):
    """On columns that span the rest, if there is no penalty to make the answer unique."""
    table = truth.table
    if truth.alpha == 0 and truth.rank < truth.p:
        table = table._replace(X=table.X.iloc[:, list(truth.basis)])
        if not truth.basis:
            return 0.0
        truth = Precise(table)
    with np.errstate(all="ignore"):
        try:
            found = linear.householder(table.X, table.y, truth.alpha, **table.options)
        except np.linalg.LinAlgError:
            return 1.0
    return linear.scaled_error(found, truth.parameters, table.X, **table.options)


def relative(found, wanted, floor=0.0):
    return float(np.max(abs(found - wanted) / np.maximum(abs(wanted), floor + 1e-300), initial=0))


def least_rss(table):
    """Below this, an rss is that of rounding y."""
    return 1e-26 * np.sum(table.y**2 * (1 if table.weights is None else table.weights))


def digits_of(truth):
    """Double-double keeps six digits up to a Gram condition of 1e24, as docs/accuracy.md says."""
    return max(DIGITS, 1e-30 * truth.inflation)


def compare(fit, truth, copies=1, *, stderr=True, sums_alone=False):
    """For a fit to copies of the truth's rows, with that many times its alpha."""
    table = truth.table
    if not is_clear(truth):
        return
    found = linear.parameters(fit, table.fit_intercept)
    if truth.parameters.any():
        error = linear.scaled_error(found, truth.parameters, table.X, **table.options)
        yield "coef", error, max(1e-12, 10 * qr_error(truth))
    floor = max(least_rss(table), sums_alone * 1e-24 * truth.terms)
    yield "rss", relative(fit.rss / copies, truth.rss, floor), DIGITS
    if truth.alpha == 0:
        yield "rank", abs(fit.rank - truth.rank), 0.5
    dof = copies * len(table.y) - table.fit_intercept - truth.effective_dof
    if stderr and dof > 0.5 and truth.rss > floor and digits_of(truth) < 1e-3:
        wanted = truth.unit_errors[: truth.p] * np.sqrt(truth.rss / dof)
        yield "stderr", relative(np.nan_to_num(fit.stderr), np.nan_to_num(wanted)), digits_of(truth)


def _ridge(table, alpha, form=lambda X: X):
    return fastls.ridge(form(table.X), table.y, alpha, **table.options)


@route
def tall(rng):
    table, alpha, copies = tall_table(rng), some_alpha(rng), int(rng.choice([1, 16, 512]))
    yield from compare(_ridge(table.tiled(copies), alpha * copies), Precise(table, alpha), copies)


@route
def wide(rng):
    table, alpha = awkward(rng, rng.integers(3, 13), rng.integers(17, 22)), some_alpha(rng)
    yield from compare(_ridge(table, alpha), Precise(table, alpha), stderr=False)


@route
def sparse(rng):
    """Empty columns take it to either side of each switch between methods, and change no answer."""
    table = tall_table(rng).as_type(rng.choice(["f8", "f8", "f4"]))
    alpha, copies, empty = some_alpha(rng), int(rng.choice([1, 16])), rng.choice([0, 30, 150, 400])

    def padded(X):
        X = scipy.sparse.csr_array(X.to_numpy())
        X.resize((X.shape[0], X.shape[1] + empty))
        return X

    fit = _ridge(table.tiled(copies), alpha * copies, padded)
    yield from compare(_Leading(fit, table.X.shape[1]), Precise(table, alpha), copies)


class _Leading:
    """A fit's first features."""

    def __init__(self, fit, count):
        self.fit, self.count = fit, count

    def __getattr__(self, name):
        value = getattr(self.fit, name)
        return value[: self.count] if name in ("coef", "stderr") else value


@route
def path(rng):
    table, alphas = tall_table(rng), np.append(0, 10 ** rng.uniform(-8, 8, 9))
    copies = int(rng.choice([1, 256]))
    large = table.tiled(copies)
    fits = fastls.ridge_path(large.X, large.y, alphas * copies, **large.options)
    for i in rng.choice(10, 2, replace=False):
        yield from compare(fits[i], Precise(table, alphas[i]), copies)


@route
def streamed(rng):
    table, alpha, copies = tall_table(rng), some_alpha(rng), int(rng.choice([1, 512]))
    moments, n = fastls.Moments(), len(table.y)
    for rows in np.split(np.arange(n), np.unique(rng.integers(1, n, 3))):
        part = table.take(rows).tiled(copies)
        moments.update(part.X, part.y, part.weights)
    truth = Precise(table, alpha)
    yield from compare(
        moments.solve(alpha * copies, fit_intercept=table.fit_intercept), truth, copies, sums_alone=True
    )


@route
def grouped(rng):
    """Beside a group of other rows, and shuffled into it."""
    table = tall_table(rng) if rng.random() < 0.8 else awkward(rng, rng.integers(3, 13), rng.integers(17, 40))
    alpha, n = some_alpha(rng), len(table.y)
    rows = rng.permutation(np.append(np.arange(n), n + rng.integers(0, n, 9)))
    both = table.take(rows % n)
    fits = fastls.grouped(both.X, both.y, rows >= n, alpha=alpha, **both.options)
    yield from compare(fits[0], Precise(table, alpha))


@route
def rolling(rng):
    table, alpha = tall_table(rng), some_alpha(rng)
    n = len(table.y)
    window, end = rng.integers(n // 2, n), n - rng.integers(2)
    fits = fastls.rolling(table.X, table.y, window, alpha=alpha, **table.options)
    yield from compare(fits[end - 1], Precise(table.take(np.arange(end - window, end)), alpha))


def _scores(table, alphas, cv):
    model = fastls.RidgeCV(alphas, fit_intercept=table.fit_intercept, scoring="neg_mean_squared_error", cv=cv)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the best alpha lies on the edge")
        return -model.fit(table.X, table.y, table.weights).cv_scores_


def _held_out_table(rng):
    table = tall_table(rng) if rng.random() < 0.8 else awkward(rng, rng.integers(6, 13), rng.integers(8, 20))
    return table, 10 ** rng.uniform(-6, 6, 4), 1e-20 * np.average(table.y**2, weights=table.weights)


@route
def leave_one_out(rng):
    table, alphas, floor = _held_out_table(rng)
    truth = Precise(table, alphas[0])
    if is_clear(truth):
        wanted = np.average(truth.left_out_errors() ** 2, weights=table.weights)
        yield "score", relative(_scores(table, alphas, None)[0], wanted, floor), digits_of(truth)


@route
def folds(rng):
    table, alphas, floor = _held_out_table(rng)
    rows, each = np.arange(len(table.y)), []
    for test in np.array_split(rows, 3):
        truth, unseen = Precise(table.take(np.delete(rows, test)), alphas[0]), table.take(test)
        if not is_clear(truth):
            return
        each.append(np.average(truth.errors_on(unseen) ** 2, weights=unseen.weights))
    yield "score", relative(_scores(table, alphas, 3)[0], np.mean(each), floor), DIGITS


@route
def subsets(rng):
    table = tall_table(rng, most=7)
    truth = Precise(table)
    if is_clear(truth) and truth.rank > 0:
        size = int(rng.integers(truth.rank) + 1)
        model = fastls.BestSubset(size, fit_intercept=table.fit_intercept).fit(
            table.X, table.y, table.weights
        )
        best = min(map(truth.rss_of, combinations(range(truth.p), size)))
        floor = max(least_rss(table), 1e-18 * truth.rss_of([]))
        yield "chosen", relative(truth.rss_of(np.flatnonzero(model.support_)), best, floor), DIGITS
        yield "rss", relative(model.rss_[size], best, floor), DIGITS


def report(problems, names):
    for name in names:
        worst, checked, failed = defaultdict(lambda: (0.0, 0.0)), 0, []
        for seed in range(-(-problems // len(names))):
            found = list(ROUTES[name](np.random.default_rng(seed)))
            checked += bool(found)
            for quantity, error, tolerance in found:
                worst[quantity] = max(worst[quantity], (error / tolerance, error))
            failed += [
                f"{seed} {quantity} {error:.0e}" for quantity, error, most in found if not error <= most
            ]
        print(
            f"{name}: {checked} of {seed + 1} problems checked, {len(failed)} failures",
            *failed[:12],
            sep="; ",
        )
        for quantity, (share, error) in worst.items():
            print(f"    {quantity}: {error:.1e}, which is {share:.2g} of its tolerance", flush=True)


if __name__ == "__main__":
    report(int(sys.argv[1]), sys.argv[2:] or list(ROUTES))
