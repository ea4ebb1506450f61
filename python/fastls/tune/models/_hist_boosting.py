"""scikit-learn's histogram gradient boosting."""

import copy
import itertools
from collections.abc import Callable
from functools import wraps
from typing import Any

from fastls.tune.models._boosting import Booster, Loss, Rows, Staged, Stop, with_class_weights
from fastls.tune.models._family import Dimensions, Params
from fastls.tune.space._dimensions import Float, Int


class HistBoosting(Booster):
    name, title, package = "hist_boosting", "HistGradientBoosting", "sklearn"
    classes = "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"
    rounds = "max_iter"
    stops_by_eval_set = False
    safe_params = """
        loss quantile max_iter learning_rate max_leaf_nodes max_depth min_samples_leaf l2_regularization
        max_features max_bins categorical_features monotonic_cst interaction_cst class_weight warm_start
        early_stopping scoring validation_fraction n_iter_no_change tol random_state verbose
    """
    safe_fit_params = "sample_weight"
    class_weights = "class_weight"

    def dimensions(self) -> Dimensions:
        return {
            "learning_rate": Float(0.03, 0.3, log=True),
            "max_leaf_nodes": Int(3, 96, log=True),
            "min_samples_leaf": Int(2, 128, log=True),
            "l2_regularization": Float(0.01, 100, log=True),
            "max_features": Float(0.1, 1),
        }

    def own_stopping_off(self, given: Params) -> Params:
        return {"early_stopping": False}

    def loss(self, model: Any) -> Loss | None:
        return model.loss if model.loss in ("squared_error", "log_loss") else None

    def fit(self, model: Any, train: Rows, held_out: Rows, params: Params, stop: Stop) -> Staged:
        held_out = with_class_weights(held_out, model.get_params().get("class_weight"))
        # The default tolerance is absolute, and would stop at once for a target in small units.
        model.set_params(early_stopping=True, scoring="loss", tol=0.0)
        model.set_params(max_iter=stop.rounds, n_iter_no_change=stop.patience)
        watching = {"X_val": held_out.X, "y_val": held_out.y, "sample_weight_val": held_out.weights}
        model.fit(train.X, train.y, **params | watching)
        # Its squared error is halved.
        return Staged(model, -model.validation_score_[1:] * (2 if model.loss == "squared_error" else 1))

    def truncated(self, staged: Staged, rounds: int) -> Any:
        """These models cannot drop trees, so a copy answers from their staged predictions."""

        def at_round(name: str) -> Callable[[Any], Any]:
            @wraps(getattr(staged.model, name))
            def method(X: Any) -> Any:
                values = next(itertools.islice(getattr(staged.model, f"staged_{name}")(X), rounds - 1, None))
                return values[:, 0] if values.shape[1:] == (1,) else values

            return method

        short = copy.copy(staged.model)
        for name in ("predict", "predict_proba", "decision_function"):
            if hasattr(short, name):
                setattr(short, name, at_round(name))
        return short
