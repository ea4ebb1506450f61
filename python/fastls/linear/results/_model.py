"""The base of the scikit-learn estimators whose fitted state is a `Fit`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from fastls._inputs import estimator_features, estimator_table, is_dask, remember_features
from fastls._inputs._features import remembered_header
from fastls._stored import Stored
from fastls.linear.results._fit import Fit, parts_of
from fastls.linear.results._predict import fitted_values
from fastls.linear.results._summary import Summary


def estimator_rows(X: Any) -> Any:
    """X as a table, unless it is a Dask collection."""
    return X if is_dask(X) and X.ndim == 2 else estimator_table(X, categorical=True)


class LinearModel(Stored, MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def _adopt(self, fit: Fit) -> Self:
        self.result_ = fit
        self.coef_ = fit.coef.T.copy()
        self.intercept_ = fit.intercept.copy() if np.ndim(fit.intercept) else fit.intercept
        remember_features(self, len(fit.coef), fit.feature_names, parts_of(fit).layout.header)
        return self

    def predict(self, X: Any) -> Any:
        """The fitted values for new rows, which must have the columns of the fit. For Dask, a lazy array."""
        if is_dask(X) and X.ndim == 2 and hasattr(self, "result_"):
            from fastls.linear.results._predict_lazily import predict_lazily

            header, owner = remembered_header(self), type(self).__name__
            return predict_lazily(X, np.transpose(self.coef_), self.intercept_, header, owner)
        return fitted_values(estimator_features(self, X), np.transpose(self.coef_), self.intercept_)

    def summary(self) -> Summary:
        """The coefficients with their uncertainty, and R²: see `Fit.summary`."""
        check_is_fitted(self, "result_")
        return self.result_.summary()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
