"""The rating model's kernels in plain NumPy, and ratings with a planted model."""

import numpy as np


def sgd_step(q, p, user_bias, item_bias, value, decay, rate, bias_rate, alpha):
    """One update. Returns the new q, p and biases, and the error before it."""
    error = value - user_bias - item_bias - q @ p
    return (
        (q + rate * error * p) / (1 + rate * alpha),
        (p + rate * error * q) / (1 + rate * alpha),
        user_bias + bias_rate * (error - decay[0] * user_bias),
        item_bias + bias_rate * (error - decay[1] * item_bias),
        error,
    )


def ridge_row(factors, targets, penalty, bias_penalty):
    """The factors and the bias of one user or item."""
    k = factors.shape[1]
    free = np.isfinite(bias_penalty)
    design = np.column_stack([factors, np.full(len(factors), float(free))])
    roots = np.diag(np.sqrt([penalty] * k + [bias_penalty if free else 1]))
    solution = np.linalg.lstsq(np.vstack([design, roots]), np.r_[targets, np.zeros(k + 1)], rcond=None)[0]
    return solution[:k], solution[k]


def top_n(scores, n):
    """The places and values of each row's n best finite scores, with ties to the earlier place."""
    scores = np.pad(scores, ((0, 0), (0, n)), constant_values=-np.inf)
    places = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    best = np.take_along_axis(scores, places, axis=1)
    return np.where(np.isfinite(best), places, -1), best


def planted(n_ratings, n_users=120, n_items=80, noise=0.3, seed=0):
    """Distinct pairs in random order, and their ratings from biases and three factors."""
    rng = np.random.default_rng(seed)
    users, items = np.divmod(rng.choice(n_users * n_items, n_ratings, replace=False), n_items)
    q, p = rng.normal(0, 0.7, (n_users, 3)), rng.normal(0, 0.7, (n_items, 3))
    y = 3 + rng.normal(0, 0.4, n_users)[users] + rng.normal(0, 0.4, n_items)[items]
    return np.column_stack([users, items]), y + (q[users] * p[items]).sum(axis=1) + rng.normal(
        0, noise, len(y)
    )


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - np.asarray(y)) ** 2))
