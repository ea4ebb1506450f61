"""Least squares by rational arithmetic and by Householder QR."""

from fractions import Fraction

import numpy as np
import scipy.linalg


def _whole(values):
    """Python integers and the power of two that they are to be divided by."""
    ratios = [[float(v).as_integer_ratio() for v in row] for row in values]
    denominator = max(d for row in ratios for _, d in row)
    return np.array([[n * (denominator // d) for n, d in row] for row in ratios], dtype=object), denominator


def _eliminate(matrix):
    """The last column of the solved, positive definite system."""
    for i in range(len(matrix)):
        matrix[i] /= matrix[i, i]
        for other in range(len(matrix)):
            if other != i:
                matrix[other] -= matrix[other, i] * matrix[i]
    return matrix[:, -1]


def design(X, fit_intercept):
    X = np.asarray(X, dtype=float).reshape(len(X), -1)
    return np.column_stack([X, np.ones(len(X))]) if fit_intercept else X


def exact(X, y, alpha=0.0, *, fit_intercept=False, sample_weight=None):
    """The coefficients (the intercept last, if any) and the rss of a full-rank problem, rounded once."""
    A = design(X, fit_intercept)
    Z, z_unit = _whole(np.column_stack([A, y]))
    w, w_unit = _whole(np.ones((len(A), 1)) if sample_weight is None else np.c_[sample_weight])
    gram = (Z * w).T @ Z * Fraction(1, z_unit**2 * w_unit)
    system = gram[:-1].copy()
    for j in range(A.shape[1] - fit_intercept):
        system[j, j] += Fraction(alpha)
    coef = _eliminate(system)
    v = np.append(coef, -1)
    return coef.astype(float), float(v @ gram @ v)


def householder(X, y, alpha=0.0, *, fit_intercept=False, sample_weight=None):
    """The same coefficients by QR."""
    A = design(X, fit_intercept)
    roots = np.sqrt(np.ones(len(A)) if sample_weight is None else sample_weight)
    penalty = np.sqrt(alpha) * np.eye(A.shape[1] - fit_intercept, A.shape[1])
    Q, R = np.linalg.qr(np.vstack([A * roots[:, None], penalty]))
    return scipy.linalg.solve_triangular(R, Q[: len(A)].T @ (y * roots))


def minimum_norm(X, y, alpha=0.0, *, fit_intercept=False, sample_weight=None):
    """The coefficients and the intercept by the SVD, for a well-scaled X of any shape and rank."""
    w = np.ones(len(X)) if sample_weight is None else sample_weight
    x_mean, y_mean = (np.average(a, axis=0, weights=w) * fit_intercept for a in (X, y))
    U, s, Vt = np.linalg.svd((X - x_mean) * np.sqrt(w)[:, None], full_matrices=False)
    keep = s > 1e-10 * s[0]
    filtered = Vt[keep].T * (s[keep] / (s[keep] ** 2 + alpha))
    coef = filtered @ (U[:, keep].T * np.sqrt(w)) @ (y - y_mean)
    return coef, y_mean - x_mean @ coef


def parameters(fit, fit_intercept):
    return np.append(fit.coef, fit.intercept) if fit_intercept else fit.coef


def scaled_error(found, truth, X, *, fit_intercept=False, sample_weight=None):
    """The column-scaled, norm-wise relative error of the accuracy contract."""
    A = design(X, fit_intercept)
    norms = np.sqrt((np.ones(len(A)) if sample_weight is None else sample_weight) @ A**2)
    return np.linalg.norm((found - truth) * norms) / np.linalg.norm(truth * norms)


def conditioned(rng, n, p, condition):
    """A random matrix with singular values from √n down to √n / condition."""
    U, V = (np.linalg.qr(rng.standard_normal((size, min(n, p))))[0] for size in (n, p))
    return np.sqrt(n) * (U * np.geomspace(1, 1 / condition, min(n, p))) @ V.T
