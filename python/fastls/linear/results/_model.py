"""The base of the scikit-learn estimators whose fitted state is a `Fit`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from fastls._inputs import Doubles, estimator_table, is_dask, remember_features
from fastls._inputs._features import remembered_header
from fastls._inputs._scoring import RegressorMixin
from fastls._stored import Stored
from fastls.linear.data._sample import Sample
from fastls.linear.inference._kinds import ActiveSet, Classical
from fastls.linear.results._fit import Fit, parts_of
from fastls.linear.results._predict import estimated_values, level_shares
from fastls.linear.results._summary import Summary


def estimator_rows(X: Any) -> Any:
    """X as a table, unless it is a Dask collection."""
    return X if is_dask(X) and X.ndim == 2 else estimator_table(X, categorical=True)


class LinearModel(Stored, MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    # The means of the indicators, if there is no penalty and the fit has no moments that give them.
    _level_shares: Doubles | None = None

    def _adopt(self, fit: Fit, data: object = None) -> Self:
        """`data` are the rows that were fitted."""
        inference, header = parts_of(fit).inference, parts_of(fit).layout.header
        self.__dict__.pop("_level_shares", None)
        without_means = not (np.any(inference.alpha) or isinstance(inference, Classical))
        if header and header.levels and isinstance(data, Sample) and without_means:
            self._level_shares = level_shares(data.x, data.weights, header)
        self.result_ = fit
        self.coef_ = fit.coef.T.copy()
        self.intercept_ = fit.intercept.copy() if np.ndim(fit.intercept) else fit.intercept
        remember_features(self, len(fit.coef), fit.feature_names, header)
        return self

    def predict(self, X: Any) -> Any:
        """The fitted values for new rows, which must have the columns of the fit. For Dask, a lazy array."""
        header = remembered_header(self)
        model = np.transpose(self.coef_), self.intercept_, header, type(self).__name__
        means = self._means() if header.levels else None
        if is_dask(X) and X.ndim == 2:
            from fastls.linear.results._predict_lazily import predict_lazily

            return predict_lazily(X, *model, means)
        return estimated_values(estimator_table(X, categorical=header.levels), *model, means)

    def _means(self) -> Doubles | None:
        """Of the features, for the effect of an unseen level. None under a penalty."""
        inference = parts_of(self.result_).inference
        if (
            np.any(inference.alpha)
            or not isinstance(inference, (Classical, ActiveSet))
            or not inference.moments
        ):
            return self._level_shares
        means: Doubles = np.add(*inference.moments.centres(True))[: inference.moments.features]
        return means

    def summary(self) -> Summary:
        """The coefficients with their uncertainty, and R²: see `Fit.summary`."""
        check_is_fitted(self, "result_")
        return self.result_.summary()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
