"""One fit of a boosted model that serves every number of rounds, in each library's own terms."""

import copy
import itertools
import math
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_sample_weight

from fastls.tune.experience.bundled import Family
from fastls.tune.space._dimensions import Array

# It bounds the time of a fit. An estimator that was given more rounds may use those.
MAX_ROUNDS = 1000
# A fit stops once the learning rates of its rounds without a gain add up to this, within these counts.
PATIENCE = 2.0
PATIENCE_ROUNDS = 15, 100


class Rows(NamedTuple):
    X: Any
    y: Any
    weights: Any = None


class Staged(NamedTuple):
    """`losses[i]` is the held-out loss after i + 1 rounds, and `cut(model, n)` the model after n.

    `chosen` is what the library set by the number of rounds, and a shorter fit would set differently.
    """

    losses: Array
    cut: Callable[[Any, int], Any]
    chosen: Mapping[str, Any] = {}


def fixed_settings(family: Family, model: Any) -> dict[str, Any]:
    """What makes the model run exactly the rounds that it is given."""
    if family.name == "hist_boosting":
        return {"early_stopping": False}
    given = model.get_params()
    names = family.spelt("early_stopping_round", model), "early_stopping_rounds", "od_wait", "od_type"
    return {name: None for name in names if given.get(name) is not None}


def fit_staged(family: Family, model: Any, train: Rows, held_out: Rows, params: dict[str, Any]) -> Staged:
    """Fit the model, with `params` for its `fit`, until more rounds no longer help on the held-out rows."""
    assert family.rounds is not None
    given, rounds = model.get_params(), family.spelt(family.rounds, model)
    model.set_params(**{rounds: max(given.get(rounds) or 0, MAX_ROUNDS)})
    rate = given.get(family.spelt("learning_rate", model)) or 0.1
    patience = int(np.clip(math.ceil(PATIENCE / rate), *PATIENCE_ROUNDS))
    if is_classifier(model) and family.name != "catboost":
        held_out = _with_class_weights(given, train.y, held_out)
    return _FITS[family.name](model, train, held_out, params, patience)


def _with_class_weights(given: dict[str, Any], y: Any, held_out: Rows) -> Rows:
    """A model that favours a class is judged with the same favour, or its first round would be its best."""
    labels, classes = np.ravel(held_out.y), np.unique(y)
    weights = np.ones(len(labels))
    if given.get("is_unbalance") or given.get("class_weight") == "balanced":
        weights = compute_sample_weight("balanced", labels)
    elif given.get("class_weight"):
        weights = _of(given["class_weight"], labels)
    if given.get("scale_pos_weight") and len(classes) == 2:
        weights = weights * _of({classes[1]: given["scale_pos_weight"]}, labels)
    if (weights == 1).all():
        return held_out
    return held_out._replace(
        weights=weights * (1 if held_out.weights is None else np.ravel(held_out.weights))
    )


def _of(weights: dict[Any, float], labels: Any) -> Array:
    return np.array([weights.get(label, 1.0) for label in labels], dtype=float)


def _as_losses(values: Any, best: int) -> Array:
    """A metric that the user chose may rise with quality. The library's best round shows which way."""
    curve: Array = np.array(values, dtype=float)
    return curve if curve[best] - curve.min() <= curve.max() - curve[best] else -curve


def _fit_lightgbm(model: Any, train: Rows, held_out: Rows, params: dict[str, Any], patience: int) -> Staged:
    from lightgbm import EarlyStopException

    losses: list[float] = []

    # LightGBM's own callback throws away the trees after the best, which another fold may want.
    def stop(state: Any) -> None:
        _, _, value, higher_is_better = state.evaluation_result_list[0][:4]
        losses.append(-value if higher_is_better else value)
        if len(losses) - np.argmin(losses) > patience:
            raise EarlyStopException(state.iteration, state.evaluation_result_list)

    if not {"verbose", "verbosity"} & model.get_params().keys():
        model.set_params(verbose=-1)
    weights = None if held_out.weights is None else [held_out.weights]
    judge = {"eval_set": [(held_out.X, held_out.y)], "eval_sample_weight": weights, "callbacks": [stop]}
    with warnings.catch_warnings():
        # Its successor in LightGBM 4.7, `eval_y`, does not encode the classes.
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        model.fit(train.X, train.y, **params | judge)
    return Staged(np.array(losses), _cut_lightgbm)


def _cut_lightgbm(model: Any, rounds: int) -> Any:
    model.booster_.best_iteration = rounds
    return model


def _fit_xgboost(model: Any, train: Rows, held_out: Rows, params: dict[str, Any], patience: int) -> Staged:
    weights = None if held_out.weights is None else [held_out.weights]
    judge = {"eval_set": [(held_out.X, held_out.y)], "sample_weight_eval_set": weights, "verbose": False}
    model.set_params(early_stopping_rounds=patience).fit(train.X, train.y, **params | judge)
    *_, values = model.evals_result()["validation_0"].values()
    return Staged(_as_losses(values, model.best_iteration), _cut_xgboost)


def _cut_xgboost(model: Any, rounds: int) -> Any:
    model.get_booster().best_iteration = rounds - 1
    return model


def _fit_catboost(model: Any, train: Rows, held_out: Rows, params: dict[str, Any], patience: int) -> Staged:
    from catboost import Pool

    given = model.get_params() | params
    kinds = {name: given.get(name) for name in ("cat_features", "text_features", "embedding_features")}
    judge = {
        "eval_set": Pool(held_out.X, held_out.y, weight=held_out.weights, **kinds),
        "early_stopping_rounds": patience,
        "use_best_model": False,
    }
    if not {"verbose", "verbose_eval", "silent", "logging_level"} & given.keys():
        judge["verbose"] = False
    model.set_params(allow_writing_files=False).fit(train.X, train.y, **params | judge)
    metrics = model.get_evals_result()["validation"]
    values = metrics.get(given.get("eval_metric"), next(iter(metrics.values())))
    used = model.get_all_params()
    chosen = {
        name: used[name] for name in ("leaf_estimation_iterations", "max_ctr_complexity") if name in used
    }
    return Staged(_as_losses(values, model.get_best_iteration()), _cut_catboost, chosen)


def _cut_catboost(model: Any, rounds: int) -> Any:
    short = model.copy()
    short.shrink(rounds)
    return short


def _fit_hist(model: Any, train: Rows, held_out: Rows, params: dict[str, Any], patience: int) -> Staged:
    # The default tolerance is absolute, and would stop at once for a target in small units.
    model.set_params(early_stopping=True, scoring="loss", n_iter_no_change=patience, tol=0.0)
    judge = {"X_val": held_out.X, "y_val": held_out.y, "sample_weight_val": held_out.weights}
    model.fit(train.X, train.y, **params | judge)
    return Staged(-model.validation_score_[1:], _cut_hist)


def _cut_hist(model: Any, rounds: int) -> Any:
    """These models cannot drop trees, so a copy answers from their staged predictions."""

    def at_round(name: str) -> Callable[[Any], Any]:
        @wraps(getattr(model, name))
        def method(X: Any) -> Any:
            values = next(itertools.islice(getattr(model, f"staged_{name}")(X), rounds - 1, None))
            return values[:, 0] if values.shape[1:] == (1,) else values

        return method

    short = copy.copy(model)
    for name in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, name):
            setattr(short, name, at_round(name))
    return short


_FITS = {
    "lightgbm": _fit_lightgbm,
    "xgboost": _fit_xgboost,
    "catboost": _fit_catboost,
    "hist_boosting": _fit_hist,
}
