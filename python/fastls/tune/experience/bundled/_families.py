"""The models that have a space, told by their classes' names, so that no library has to be imported."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Family:
    """Estimators that share a space.

    Attributes
    ----------
    name : that of the space, and of the table of runs if there is one
    title : what users call it
    package, classes : where its estimators come from, and their names
    rounds : for boosting, the parameter that counts the rounds
    needs : the values to which a parameter is limited for the space to make sense
    synonyms : other names that the library takes for a parameter. One that the user set would overrule ours.
    """

    name: str
    title: str
    package: str
    classes: tuple[str, ...]
    rounds: str | None = None
    needs: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    synonyms: Mapping[str, str] = field(default_factory=dict)

    def spelt(self, name: str, estimator: Any) -> str:
        """The parameter's name as this estimator has it."""
        given = estimator.get_params()
        return next((other for other in self.synonyms.get(name, "").split() if other in given), name)


def _both(stem: str) -> tuple[str, str]:
    return f"{stem}Classifier", f"{stem}Regressor"


_LIGHTGBM_SYNONYMS = {
    "n_estimators": "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
    "num_boost_round max_iter",
    "early_stopping_round": "early_stopping_rounds early_stopping n_iter_no_change",
    "min_child_samples": "min_data_in_leaf",
    "colsample_bytree": "feature_fraction",
    "subsample": "bagging_fraction",
    "subsample_freq": "bagging_freq",
    "reg_lambda": "lambda_l2",
}
_CATBOOST_SYNONYMS = {
    "iterations": "n_estimators num_boost_round num_trees",
    "learning_rate": "eta",
    "depth": "max_depth",
    "l2_leaf_reg": "reg_lambda",
}
# DART rescales earlier trees, so that its first rounds are no model of their own. GOSS takes no `subsample`.
_PLAIN_LIGHTGBM = dict.fromkeys(("boosting_type", "boosting"), ("gbdt",)) | {
    "data_sample_strategy": ("bagging",)
}
_XGBOOST_SYNONYMS = {"learning_rate": "eta", "reg_lambda": "lambda"}

FAMILIES = (
    Family(
        "lightgbm", "LightGBM", "lightgbm", _both("LGBM"), "n_estimators", _PLAIN_LIGHTGBM, _LIGHTGBM_SYNONYMS
    ),
    Family(
        "xgboost",
        "XGBoost",
        "xgboost",
        _both("XGB"),
        "n_estimators",
        {"booster": (None, "gbtree")},
        _XGBOOST_SYNONYMS,
    ),
    Family("catboost", "CatBoost", "catboost", _both("CatBoost"), "iterations", {}, _CATBOOST_SYNONYMS),
    Family("hist_boosting", "HistGradientBoosting", "sklearn", _both("HistGradientBoosting"), "max_iter"),
    Family("random_forest", "RandomForest", "sklearn", _both("RandomForest")),
    Family("extra_trees", "ExtraTrees", "sklearn", _both("ExtraTrees")),
    Family("adaboost", "AdaBoostClassifier", "sklearn", ("AdaBoostClassifier",)),
    Family("logistic_regression", "LogisticRegression", "sklearn", ("LogisticRegression",)),
    # With any other kernel X need not be a table of features.
    Family("svc", "SVC", "sklearn", ("SVC",), needs={"kernel": ("linear", "poly", "rbf", "sigmoid")}),
    Family("svr", "SVR", "sklearn", ("SVR",), needs={"kernel": ("linear", "poly", "rbf", "sigmoid")}),
    Family("neighbours", "KNeighbors", "sklearn", _both("KNeighbors")),
    Family("mlp", "MLP", "sklearn", _both("MLP")),
    Family("ratings", "MatrixFactorization", "fastls", ("MatrixFactorization",)),
    Family("ranking", "Recommender", "fastls", ("Recommender",)),
)
# These inherit from a family's class, but are other models.
_STRANGERS = ("XGBRFClassifier", "XGBRFRegressor", "LogisticRegressionCV")


def family_of(estimator: Any) -> Family | None:
    for kind in type(estimator).__mro__:
        if kind.__name__ in _STRANGERS:
            break
        for family in FAMILIES:
            if kind.__name__ in family.classes and kind.__module__.partition(".")[0] == family.package:
                given = estimator.get_params()
                fits = all(given[name] in values for name, values in family.needs.items() if name in given)
                if family.name == "adaboost":
                    fits = _is_tree(estimator.estimator)
                return family if fits else None
    return None


def _is_tree(estimator: Any) -> bool:
    from sklearn.tree import DecisionTreeClassifier

    return isinstance(estimator, DecisionTreeClassifier | None)
