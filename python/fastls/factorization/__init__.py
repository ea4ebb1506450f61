"""Recommending: the trainers, and the serving layer that they share."""

from fastls.factorization.ratings._estimator import MatrixFactorization

__all__ = ["MatrixFactorization"]
