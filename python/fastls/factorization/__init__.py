"""Recommending: the trainers, and the serving layer that they share."""

from fastls.factorization.ranking._estimator import Recommender
from fastls.factorization.ratings._estimator import MatrixFactorization
from fastls.factorization.serving._serving import ranking_scores
from fastls.factorization.serving._splitter import LeaveLastOut

__all__ = ["LeaveLastOut", "MatrixFactorization", "Recommender", "ranking_scores"]
