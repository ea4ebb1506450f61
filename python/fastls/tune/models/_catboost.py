"""CatBoost."""

from functools import partial, wraps
from typing import Any

import numpy as np

from fastls.tune.models._boosting import Booster, Loss, Rows, Staged, Stop
from fastls.tune.models._family import Dimensions, Params
from fastls.tune.space._dimensions import Float, Int

# CatBoost lists its aliases only in its manual. It refuses a parameter that is set under two names.
_ALIASES = [
    ["iterations", "n_estimators", "num_boost_round", "num_trees"],
    ["learning_rate", "eta"],
    ["depth", "max_depth"],
    ["l2_leaf_reg", "reg_lambda"],
    ["objective", "loss_function"],
    ["border_count", "max_bin"],
    ["rsm", "colsample_bylevel"],
    ["random_seed", "random_state"],
    ["max_leaves", "num_leaves"],
    ["min_data_in_leaf", "min_child_samples"],
]
# These say only what is done with an `eval_set`, and what is printed or written.
_REPORTING = """
    eval_metric custom_metric custom_loss metric_period od_type od_wait od_pval early_stopping_rounds
    use_best_model best_model_min_trees verbose silent logging_level allow_writing_files train_dir
"""
# CatBoost gives these other defaults in a fit of under 200 rounds.
_SET_BY_ROUNDS = "leaf_estimation_iterations", "max_ctr_complexity"


class CatBoost(Booster):
    name, title, package = "catboost", "CatBoost", "catboost"
    classes = "CatBoostClassifier", "CatBoostRegressor"
    rounds = "iterations"
    # Not `monotone_constraints`, `langevin` or `posterior_sampling`: under them earlier trees shrink.
    safe_params = f"""{_REPORTING}
        objective iterations learning_rate depth l2_leaf_reg random_strength grow_policy max_leaves
        min_data_in_leaf score_function boosting_type bootstrap_type subsample bagging_temperature rsm
        leaf_estimation_method leaf_estimation_iterations boost_from_average border_count feature_border_type
        nan_mode ignored_features cat_features one_hot_max_size max_ctr_complexity has_time class_weights
        auto_class_weights scale_pos_weight random_seed thread_count task_type
    """
    safe_fit_params = "sample_weight cat_features verbose silent logging_level early_stopping_rounds"
    class_weights = "class_weights auto_class_weights scale_pos_weight"

    def dimensions(self) -> Dimensions:
        return {
            "learning_rate": Float(0.02, 0.3, log=True),
            "depth": Int(3, 8),
            "l2_leaf_reg": Float(0.3, 30, log=True),
            "random_strength": Float(0.1, 10, log=True),
        }

    def aliases(self, name: str) -> list[str]:
        return next((names for names in _ALIASES if name in names), [name])

    def rival_names(self, name: str) -> list[str]:
        return []

    def is_safe(self, given: Params) -> bool:
        # The default learning rate depends on the number of rounds, and so does the method on a GPU.
        fixed = self.value(given, "learning_rate") is not None and given.get("task_type") != "GPU"
        objective = self.value(given, "objective")
        plain = isinstance(objective, str | None) and objective != "RMSEWithUncertainty"
        return super().is_safe(given) and fixed and plain

    def own_stopping_off(self, given: Params) -> Params:
        # Its overfitting detector does nothing without an `eval_set`.
        return {"use_best_model": False} if given.get("use_best_model") else {}

    def loss(self, model: Any) -> Loss | None:
        objective = self.value(model.get_params(), "objective")
        if hasattr(model, "predict_proba"):
            return "log_loss" if objective in (None, "Logloss", "MultiClass") else None
        return "squared_error" if objective == "RMSE" else None

    def fit(self, model: Any, train: Rows, held_out: Rows, params: Params, stop: Stop) -> Staged:
        from catboost import Pool

        given, unwanted = model.get_params(), [*_REPORTING.split(), *self.aliases(self.rounds)]
        model = type(model)(**{name: value for name, value in given.items() if name not in unwanted})
        model.set_params(iterations=stop.rounds, use_best_model=False, allow_writing_files=False)
        params = {name: value for name, value in params.items() if name not in unwanted}
        categories = (given | params).get("cat_features")
        watched = Pool(held_out.X, held_out.y, weight=held_out.weights, cat_features=categories)
        model.fit(
            train.X, train.y, **params, eval_set=watched, early_stopping_rounds=stop.patience, silent=True
        )
        ((metric, losses),) = model.get_evals_result()["validation"].items()
        used = model.get_all_params()
        pinned = {name: used[name] for name in _SET_BY_ROUNDS if name in used}
        return Staged(model, np.array(losses) ** (2 if metric == "RMSE" else 1), pinned=pinned)

    def truncated(self, staged: Staged, rounds: int) -> Any:
        """`shrink` can drop only symmetric trees, so the model's methods get `ntree_end` instead."""
        from sklearn.metrics import accuracy_score, r2_score

        model, kind = staged.model, type(staged.model)
        for name in ("predict", "predict_proba", "predict_log_proba"):
            if method := getattr(kind, name, None):
                setattr(model, name, wraps(method)(partial(method, model, ntree_end=rounds)))
        metric = (
            accuracy_score
            if hasattr(kind, "predict_proba")
            else partial(r2_score, multioutput="variance_weighted")
        )
        model.score = lambda X, y: metric(y, model.predict(X))
        return model
