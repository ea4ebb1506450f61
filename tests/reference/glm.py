"""Generalised linear models in plain NumPy: Fisher's scoring, and separation by a linear programme."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

# The mean and its derivative.
LINKS = {
    "logit": lambda eta: (special.expit(eta), special.expit(eta) * special.expit(-eta)),
    "probit": lambda eta: (special.ndtr(eta), stats.norm.pdf(eta)),
    "log": lambda eta: (np.exp(eta), np.exp(eta)),
    "inverse": lambda eta: (1 / eta, -1 / eta**2),
    "identity": lambda eta: (eta, np.ones_like(eta)),
}


class Optimum(NamedTuple):
    coef: np.ndarray
    stderr: np.ndarray  # At a dispersion of 1.
    mean: np.ndarray
    pearson: float


def scoring(X, y, link, variance, start, weights=1.0, offset=0.0, l2=0.0):
    """X holds any constant, and `l2` may have an entry for each column. Half steps keep it from diverging."""
    coef, penalty = np.array(start, dtype=float), np.broadcast_to(l2, X.shape[1])
    for _ in range(2000):
        mean, slope = LINKS[link](X @ coef + offset)
        information = X.T @ (X * (weights * slope**2 / variance(mean))[:, None]) + np.diag(penalty)
        gradient = X.T @ (weights * (y - mean) * slope / variance(mean)) - penalty * coef
        step = np.linalg.solve(information, gradient)
        coef += step / 2
        if step @ gradient < 1e-19 * np.sum(weights * np.ones(len(y))):
            pearson = np.sum(weights * (y - mean) ** 2 / variance(mean))
            return Optimum(coef + step / 2, np.sqrt(np.diag(np.linalg.inv(information))), mean, pearson)
    raise AssertionError("the reference did not converge")


def logistic_violation(model, X, y, C, l1_ratio, weights=1.0):
    """How far a fit is from its optimality conditions, as a share of each gradient's natural size."""
    scores = X @ model.coef_.T + model.intercept_
    events = np.asarray(y)[:, None] == model.classes_
    binary = scores.shape[1] == 1
    residuals = events[:, 1:] - special.expit(scores) if binary else events - special.softmax(scores, axis=1)
    weights = np.broadcast_to(weights, len(y))
    residuals = residuals * weights[:, None]
    centred = X - model.fit_intercept * np.average(X, axis=0, weights=weights)
    pull = residuals.T @ centred - (1 - l1_ratio) / C * model.coef_
    bound = l1_ratio / C
    excess = np.where(
        model.coef_ != 0, pull - bound * np.sign(model.coef_), np.maximum(np.abs(pull) - bound, 0)
    )
    sizes = np.sqrt(weights @ centred**2 + 1 / C) + 1e-300
    return max(
        np.abs(excess / sizes).max(),
        model.fit_intercept * np.abs(residuals.sum(axis=0)).max() / np.sqrt(weights.sum()),
    )


def separated_rows(X, sides):
    """Those in which some z = Xb has the sign of `sides`, while no row has another sign but zero."""
    (n, p), ends = X.shape, sides != 0
    if not ends.any():
        return ends
    # Maximise the sum of t, where 0 <= t <= 1 and t <= side * z.
    found = optimize.linprog(
        np.r_[np.zeros(p), -np.ones(n)],
        np.c_[-X * sides[:, None], np.eye(n)],
        np.zeros(n),
        np.c_[X, np.zeros((n, n))] * ~ends[:, None],
        np.zeros(n),
        [(None, None)] * p + [(0, 1)] * n,
    )
    return found.x[p:] > 0.5
