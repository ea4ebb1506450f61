"""LightGBM."""

import warnings
from functools import cache
from typing import Any

import numpy as np

from fastls.tune.models._boosting import Booster, Loss, Rows, Staged, Stop, with_class_weights
from fastls.tune.models._family import Dimensions, Params
from fastls.tune.space._dimensions import Choice, Float, Int


class LightGBM(Booster):
    name, title, package, classes = "lightgbm", "LightGBM", "lightgbm", ("LGBMClassifier", "LGBMRegressor")
    rounds = "n_estimators"
    safe_params = """
        boosting objective num_class num_iterations learning_rate num_leaves max_depth min_data_in_leaf
        min_sum_hessian_in_leaf min_gain_to_split max_delta_step lambda_l1 lambda_l2 path_smooth extra_trees
        bagging_fraction pos_bagging_fraction neg_bagging_fraction bagging_freq feature_fraction
        feature_fraction_bynode seed bagging_seed feature_fraction_seed extra_seed data_random_seed
        min_data_per_group max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot monotone_constraints
        monotone_constraints_method monotone_penalty interaction_constraints feature_contri linear_tree
        linear_lambda use_quantized_grad max_bin max_bin_by_feature min_data_in_bin bin_construct_sample_cnt
        use_missing zero_as_missing feature_pre_filter enable_bundle boost_from_average reg_sqrt alpha fair_c
        sigmoid poisson_max_delta_step tweedie_variance_power class_weight is_unbalance scale_pos_weight
        metric first_metric_only early_stopping_round early_stopping_min_delta data_sample_strategy
        num_threads device_type deterministic force_col_wise force_row_wise verbosity importance_type
    """
    safe_fit_params = "sample_weight categorical_feature feature_name eval_metric"
    class_weights = "class_weight is_unbalance scale_pos_weight"

    def dimensions(self) -> Dimensions:
        return {
            "learning_rate": Float(0.02, 0.3, log=True),
            "num_leaves": Int(3, 192, log=True),
            "min_child_samples": Int(2, 128, log=True),
            "colsample_bytree": Float(0.2, 1),
            "subsample": Float(0.5, 1),
            "subsample_freq": Choice([1]),  # Without it, `subsample` does nothing.
            "reg_lambda": Float(0.01, 100, log=True),
            "extra_trees": Choice([False, True]),
        }

    def accepts(self, model: Any) -> bool:
        # DART rescales earlier trees, so its first rounds are no model of their own. GOSS has no `subsample`.
        given = model.get_params()
        return (
            self.value(given, "boosting") in ("gbdt", "gbrt") and given.get("data_sample_strategy") != "goss"
        )

    def aliases(self, name: str) -> list[str]:
        return _aliases(name)

    def rival_names(self, name: str) -> list[str]:
        return self.aliases(name)[: self.aliases(name).index(name)]

    def own_stopping_off(self, given: Params) -> Params:
        return {name: None for name in self.aliases("early_stopping_round") if given.get(name) is not None}

    def loss(self, model: Any) -> Loss | None:
        objective = self.value(model.get_params(), "objective")
        if hasattr(model, "predict_proba"):
            return "log_loss" if objective in (None, "binary", "multiclass") else None
        return "squared_error" if objective in (None, "regression", "l2", "mse") else None

    def fit(self, model: Any, train: Rows, held_out: Rows, params: Params, stop: Stop) -> Staged:
        from lightgbm import EarlyStopException

        given = model.get_params()
        # Without a metric, LightGBM reports the loss of the objective.
        unwanted = [*self.aliases("metric"), *self.aliases("early_stopping_round")]
        kept = {name: value for name, value in given.items() if name not in unwanted}
        quiet = {"verbose": -1} if self.value(given, "verbosity") is None else {}
        model = type(model)(**kept).set_params(**quiet, **{self.name_in(given, self.rounds): stop.rounds})
        losses: list[float] = []
        trees: list[int] = []
        best = 0

        # LightGBM's own callback throws away the trees after the best round, which another fold may want.
        def after_round(state: Any) -> None:
            nonlocal best
            losses.append(state.evaluation_result_list[0][2])
            trees.append(state.model.current_iteration())  # A round that finds no split adds no tree.
            best = state.iteration if losses[-1] < losses[best] else best
            if state.iteration - best >= stop.patience:
                raise EarlyStopException(state.iteration, state.evaluation_result_list)

        if hasattr(model, "predict_proba"):
            balanced = "balanced" if self.value(given, "is_unbalance") else None
            held_out = with_class_weights(held_out, balanced or given["class_weight"])
            if given.get("scale_pos_weight") and len(classes := np.unique(train.y)) == 2:
                held_out = with_class_weights(held_out, {classes[1]: given["scale_pos_weight"]})
        watching = {
            "eval_set": [(held_out.X, held_out.y)],
            "eval_sample_weight": None if held_out.weights is None else [held_out.weights],
            "eval_metric": None,
            "callbacks": [after_round],
        }
        with warnings.catch_warnings():
            # Its successor in LightGBM 4.7, `eval_y`, does not encode the classes.
            warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
            model.fit(train.X, train.y, **params | watching)
        return Staged(model, np.array(losses), trees)

    def truncated(self, staged: Staged, rounds: int) -> Any:
        staged.model.booster_.best_iteration = staged.trees[rounds - 1]
        return staged.model


@cache
def _aliases(name: str) -> list[str]:
    # LightGBM publishes them through its C API, as LGBM_DumpParamAliases. This class is its only binding.
    from lightgbm.basic import _ConfigAliases

    ordered = max(map(_ConfigAliases.get_sorted, _ConfigAliases.get_by_alias(name)), key=len)
    # The scikit-learn wrapper lets any alias overrule these two.
    return sorted(ordered, key=lambda alias: alias in ("n_estimators", "objective"))
