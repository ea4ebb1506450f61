"""Hyperparameter tuning that learns from earlier runs."""

from fastls.tune._dimensions import Choice, Float, Int
from fastls.tune._meta_features import meta_features
from fastls.tune.strategies import Exhausted

__all__ = ["Choice", "Exhausted", "Float", "Int", "meta_features"]
