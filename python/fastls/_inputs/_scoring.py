"""scikit-learn's `score` methods, which refuse rows in another order as `fit` does."""

from typing import Any

from sklearn import base

from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of


def check_scored(X: Any, y: Any, sample_weight: Any) -> None:
    check_order(index_of(X), index_of(y), "y")
    check_order(index_of(X), index_of(sample_weight), "sample_weight")


class RegressorMixin(base.RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions."""
        check_scored(X, y, sample_weight)
        return float(super().score(X, y, sample_weight))


class ClassifierMixin(base.ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        check_scored(X, y, sample_weight)
        return float(super().score(X, y, sample_weight))
