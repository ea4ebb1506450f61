"""What the estimators of generalised linear models share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from fastls import _native
from fastls._inputs import Doubles, Header, estimator_table, is_dask, remember_features
from fastls._inputs._features import remembered_header
from fastls._inputs._table import header_of_table
from fastls._output._warnings import warn
from fastls._stored import Stored, damaged
from fastls.linear.data._prepare import prepare
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.glm._classes import reweighted
from fastls.linear.glm._path import Path, Problem, fit_paths, listed, separating_columns
from fastls.linear.results._predict import estimated_values, level_shares

# Past this many features, their spreads are not worth a Gram matrix.
_MOST_MEASURED = 4096


class GeneralisedModel(Stored, BaseEstimator):  # type: ignore[misc]
    _format = 3
    fit_intercept: bool
    coef_: Doubles
    intercept_: Any
    # Without a penalty, the means of the indicators: an unseen level gets the rows' mean effect.
    _level_shares: Doubles | None = None

    def _fit_path(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        penalised: bool,
        totals: Callable[[Sample], Doubles],
        pose: Callable[[Doubles], tuple[Problem, Doubles | None]],
    ) -> Path:
        """Fit, and remember the columns.

        `totals` gives sums over some rows. From those of all rows, `pose` makes the problem, and what the
        weights of each class are multiplied by.
        """
        data = prepare(X, y, sample_weight)
        moments = shares = None
        if isinstance(data, Sample):
            problem, factors = pose(totals(data))
            data = data.for_alphas(penalised, problem.fit_intercept)
            header, [targets] = header_of_table(data.x), columns_of(data.y)
            weights = reweighted(data.weights, targets, factors)
            [path] = fit_paths(data, [(targets, weights, problem)])
            if not penalised and (header.levels or path.divergence is not None):
                if data.x.n_columns <= _MOST_MEASURED:
                    moments = _native.core.gather_moments(data.x.data, None, weights, False)
                elif header.levels:
                    shares = level_shares(data.x, weights, header)
        else:
            from fastls.linear.glm._chunked import fit_chunks, survey

            found = survey(data, totals)
            problem, factors = pose(found.totals)
            header = found.header if penalised else found.header.with_reference_levels(problem.fit_intercept)
            path, moments = fit_chunks(data, found, header, problem, factors)
        if moments and header.levels and not penalised:
            shares = np.add(*moments.centres(True))[:-1]
        if path.divergence is not None:
            names = header.feature_names() if header.levels else header.names
            spreads = np.sqrt(moments.squares(problem.fit_intercept)[:-1]) if moments else 1
            columns = separating_columns(path.divergence * spreads)
            warn(
                f"column(s) {listed(columns, names)} of X predict some rows perfectly (separation), so no "
                "coefficients are best. These separate those rows, and their sizes mean nothing: a penalty "
                "makes them finite",
                ConvergenceWarning,
            )
        remember_columns(self, header)
        self._level_shares = shares
        return path

    def _linear(self, X: Any, finish: Callable[[Doubles], Any]) -> Any:
        """`finish` of the linear predictor. For Dask, a lazy array."""
        header = remembered_header(self)
        coef = self.coef_[0] if self.coef_.shape[:-1] == (1,) else self.coef_.T
        model = coef, self.intercept_, header, type(self).__name__, self._level_shares
        if not (is_dask(X) and X.ndim == 2):
            return finish(estimated_values(estimator_table(X, categorical=header.levels), *model))
        from fastls.linear.results._predict_lazily import predict_lazily

        values = predict_lazily(X, *model)
        like = finish(np.zeros((0, *coef.shape[1:])))
        axes = (
            {"new_axis": 1}
            if like.ndim > values.ndim
            else {"drop_axis": 1}
            if like.ndim < values.ndim
            else {}
        )
        return values.map_blocks(finish, chunks=(values.chunks[0], *like.shape[1:]), meta=like, **axes)

    def _check(self) -> None:
        if hasattr(self, "coef_") and np.shape(self.intercept_) != self.coef_.shape[:-1]:
            raise damaged(self, "its coefficients and its intercepts differ in number")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def remember_columns(model: GeneralisedModel, header: Header) -> None:
    plain = not header.levels and header.labels == header.names
    remember_features(model, header.count, header.names, None if plain else header)
