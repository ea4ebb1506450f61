"""Hyperparameter tuning that learns from earlier runs."""

from fastls.tune._dimensions import Choice, Float, Int
from fastls.tune._experience import Experience
from fastls.tune._meta_features import meta_features
from fastls.tune._study import Study
from fastls.tune._trial import Trial
from fastls.tune.strategies import Exhausted

__all__ = ["Choice", "Exhausted", "Experience", "Float", "Int", "Study", "Trial", "meta_features"]
