"""Cross-validation by refitting, and best subsets by trying them all."""

from itertools import combinations

import numpy as np

from reference import linear


def split_errors(X, y, alpha, train, test, *, solver=linear.minimum_norm, fit_intercept=True, weights=None):
    weights = None if weights is None else weights[train]
    coef, intercept = solver(X[train], y[train], alpha, fit_intercept=fit_intercept, sample_weight=weights)
    return y[test] - X[test] @ coef - intercept


def rational(X, y, alpha, *, fit_intercept, sample_weight):
    coef, _ = linear.exact(X, y, alpha, fit_intercept=fit_intercept, sample_weight=sample_weight)
    return (coef[:-1], coef[-1]) if fit_intercept else (coef, 0)


def leave_one_out(X, y, alphas, *, weights=None, **options):
    """The mean of w e² over the rows that count, for each alpha (and target)."""
    w = np.ones(len(X)) if weights is None else weights
    rows = np.flatnonzero(w)

    def squares(alpha, i):
        return w[i] * split_errors(X, y, alpha, rows[rows != i], i, weights=weights, **options) ** 2

    return np.array([np.mean([squares(alpha, i) for i in rows], axis=0) for alpha in alphas])


def folds(X, y, alphas, splits, *, weights=None, **options):
    """The mean over the splits of the weighted mean squared error, for each alpha (and target)."""
    w = np.ones(len(X)) if weights is None else weights

    def mean_square(alpha, train, test):
        errors = split_errors(X, y, alpha, train, test, weights=weights, **options)
        return np.average(errors**2, axis=0, weights=w[test])

    return np.array([np.mean([mean_square(alpha, *split) for split in splits], axis=0) for alpha in alphas])


def best_subsets(X, y, most, *, fit_intercept=True, weights=None):
    """The least rss of each size, and a subset that has it."""
    w = np.ones(len(X)) if weights is None else weights
    X, y = (a - np.average(a, axis=0, weights=w) * fit_intercept for a in (X, y))
    X, y = X * np.sqrt(w)[:, None], y * np.sqrt(w)

    def rss(subset):
        A = X[:, subset]
        return np.sum((y - A @ np.linalg.lstsq(A, y, rcond=1e-10)[0]) ** 2)

    best = [min(map(list, combinations(range(X.shape[1]), size)), key=rss) for size in range(most + 1)]
    return np.array([rss(subset) for subset in best]), best


def least_rss_of_each_size(X, y):
    """For well-conditioned X and an intercept: eliminates each column in turn, in every subset at once."""
    Z = np.c_[X, y] - np.c_[X, y].mean(axis=0)
    left, sizes = (Z.T @ Z)[None], np.zeros(1, dtype=np.int8)
    for _ in range(X.shape[1]):
        without = left[:, 1:, 1:]
        left = np.concatenate([without, without - left[:, 1:, :1] * left[:, :1, 1:] / left[:, :1, :1]])
        sizes = np.concatenate([sizes, sizes + 1])
    return np.array([left[sizes == size].min() for size in range(X.shape[1] + 1)])
