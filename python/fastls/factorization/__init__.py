"""Recommending: the trainers, and the serving layer that they share."""

from fastls.factorization._splitters import LeaveLastOut, SplitByTime
from fastls.factorization.ranking._estimator import Recommender
from fastls.factorization.ratings._estimator import MatrixFactorization
from fastls.factorization.serving._serving import ranking_scores

__all__ = ["LeaveLastOut", "MatrixFactorization", "Recommender", "SplitByTime", "ranking_scores"]
