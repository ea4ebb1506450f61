"""A staged fit of a boosted model inside its wrappers, which must also prepare the held-out rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from fastls.tune.models._boosting import Booster, Rows, Staged, Stop
from fastls.tune.models._family import Params
from fastls.tune.models._wrappers import final_model, is_pipeline, transforms_target, wrapped, wrappers


def fit_staged(
    booster: Booster, estimator: Any, train: Rows, held_out: Rows, params: Params, stop: Stop
) -> tuple[Any, Staged]:
    """The fitted wrappers, to be completed by `with_model`, and the staged fit of the model inside them.

    Calibration and thresholds are left out, since they need the finished model.
    """
    if (inside := wrapped(estimator)) is None:
        return None, booster.fit(
            estimator, train, _of_known_classes(estimator, train, held_out), params, stop
        )
    name, inner = inside
    if is_pipeline(estimator):
        estimator.set_params(**{name: (recorder := _Recorder(inner))}).fit(train.X, train.y, **params)
        held_out = held_out._replace(X=estimator.predict(held_out.X))
    elif transforms_target(estimator):
        recorder = estimator.set_params(regressor=_Recorder(inner)).fit(train.X, train.y, **params).regressor_
        y = estimator.transformer_.transform(np.asarray(held_out.y).reshape(len(held_out.y), -1))
        held_out = held_out._replace(y=np.reshape(y, (-1, *np.shape(recorder.train_.y)[1:])))
    else:
        weighted = has_fit_parameter(inner, "sample_weight")
        params = {key: value for key, value in params.items() if weighted or key != "sample_weight"}
        return fit_staged(booster, inner, train, held_out, params, stop)
    fitted, staged = fit_staged(booster, inner, recorder.train_, held_out, recorder.params_, stop)
    return _with_inner(estimator, fitted), staged


def with_model(fitted: Any, model: Any) -> Any:
    """The wrappers from `fit_staged`, changed to hold this model."""
    if is_pipeline(fitted):
        return _with_inner(fitted, with_model(fitted.steps[-1][1], model))
    return _with_inner(fitted, with_model(fitted.regressor_, model)) if transforms_target(fitted) else model


def predicts_as_plain_fit(booster: Booster, estimator: Any) -> bool:
    """Whether `with_model` equals a plain fit: no wrapper is left out, and no subclass overrides a method."""
    kind = type(final_model(estimator)[1])
    methods = [getattr(kind, name) for name in ("fit", "predict", "predict_proba") if hasattr(kind, name)]
    inherited = all(method.__module__.partition(".")[0] == booster.package for method in methods)
    return inherited and all(is_pipeline(each) or transforms_target(each) for each in wrappers(estimator))


class _Recorder(BaseEstimator):  # type: ignore[misc]
    """Stands in for a wrapper's model, and records the data that the wrapper passes to it."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.train_, self.params_ = Rows(X, y), params
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return self.model.get_metadata_routing()


def _with_inner(wrapper: Any, inner: Any) -> Any:
    if is_pipeline(wrapper):
        wrapper.steps[-1] = wrapper.steps[-1][0], inner
    else:
        wrapper.regressor_ = inner
    return wrapper


def _of_known_classes(model: Any, train: Rows, held_out: Rows) -> Rows:
    """Drop held-out rows of classes that training lacks: the libraries refuse them in a validation set."""
    if not is_classifier(model) or np.shape(train.y)[1:] not in ((), (1,)):
        return held_out
    known = np.isin(np.ravel(held_out.y), np.unique(train.y))
    if known.all():
        return held_out
    return Rows(*(None if part is None else _safe_indexing(part, np.flatnonzero(known)) for part in held_out))
