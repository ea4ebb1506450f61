"""XGBoost."""

from typing import Any

import numpy as np

from fastls.tune.models._boosting import Booster, Loss, Rows, Staged, Stop, with_class_weights
from fastls.tune.models._family import Dimensions, Params, is_instance
from fastls.tune.space._dimensions import Float, Int

# XGBoost lists its aliases only in its manual.
_ALIASES = [
    ["eta", "learning_rate"],
    ["lambda", "reg_lambda"],
    ["alpha", "reg_alpha"],
    ["min_split_loss", "gamma"],
    ["seed", "random_state"],
    ["nthread", "n_jobs"],
]


class XGBoost(Booster):
    name, title, package, classes = "xgboost", "XGBoost", "xgboost", ("XGBClassifier", "XGBRegressor")
    rounds = "n_estimators"
    safe_params = """
        booster objective num_class n_estimators learning_rate max_depth max_leaves grow_policy
        min_child_weight gamma max_delta_step reg_alpha reg_lambda subsample sampling_method colsample_bytree
        colsample_bylevel colsample_bynode feature_weights num_parallel_tree multi_strategy tree_method
        max_bin missing enable_categorical feature_types max_cat_threshold max_cat_to_onehot
        monotone_constraints interaction_constraints base_score scale_pos_weight huber_slope quantile_alpha
        tweedie_variance_power eval_metric early_stopping_rounds random_state n_jobs device verbosity
        validate_parameters importance_type use_label_encoder
    """
    safe_fit_params = "sample_weight verbose"
    class_weights = "scale_pos_weight"

    def dimensions(self) -> Dimensions:
        return {
            "learning_rate": Float(0.02, 0.3, log=True),
            "max_depth": Int(2, 10),
            "min_child_weight": Float(0.1, 64, log=True),
            "colsample_bytree": Float(0.2, 1),
            "subsample": Float(0.5, 1),
            "reg_lambda": Float(0.01, 100, log=True),
        }

    def accepts(self, model: Any) -> bool:
        forest = is_instance(model, "xgboost", ("XGBRFClassifier", "XGBRFRegressor"))
        return model.booster in (None, "gbtree") and not forest

    def aliases(self, name: str) -> list[str]:
        return next((names for names in _ALIASES if name in names), [name])

    def is_safe(self, given: Params) -> bool:
        # The metrics of ranking rise with quality, and survival needs more than y.
        return super().is_safe(given) and not str(given["objective"]).startswith(("rank:", "survival:"))

    def own_stopping_off(self, given: Params) -> Params:
        return {} if given["early_stopping_rounds"] is None else {"early_stopping_rounds": None}

    def loss(self, model: Any) -> Loss | None:
        if hasattr(model, "predict_proba"):
            return "log_loss" if model.objective in ("binary:logistic", "multi:softprob") else None
        return "squared_error" if model.objective == "reg:squarederror" else None

    def fit(self, model: Any, train: Rows, held_out: Rows, params: Params, stop: Stop) -> Staged:
        if hasattr(model, "predict_proba") and model.scale_pos_weight and len(np.unique(train.y)) == 2:
            held_out = with_class_weights(held_out, {1: model.scale_pos_weight})
        watching = {
            "eval_set": [(held_out.X, held_out.y)],
            "sample_weight_eval_set": None if held_out.weights is None else [held_out.weights],
            "verbose": False,
        }
        # Without a metric, XGBoost reports the loss of the objective.
        model.set_params(n_estimators=stop.rounds, early_stopping_rounds=stop.patience, eval_metric=None)
        model.fit(train.X, train.y, **params | watching)
        ((metric, losses),) = model.evals_result()["validation_0"].items()
        return Staged(model, np.array(losses) ** (2 if metric == "rmse" else 1))

    def truncated(self, staged: Staged, rounds: int) -> Any:
        staged.model.get_booster().best_iteration = rounds - 1
        return staged.model
