"""Matrix factorization of ratings."""

from fastls.factorization._estimator import MatrixFactorization

__all__ = ["MatrixFactorization"]
