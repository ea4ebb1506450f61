"""`Experience.bundled`: a shipped table with its space."""

from fastls.tune.experience.bundled._tables import ENSEMBLES, SMALL, ScoreTable, as_runs, joined, read
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.models._catalogue import FAMILIES
from fastls.tune.models._wrappers import nested
from fastls.tune.space._dimensions import Choice, Dimension, Float, Int

NAMES = (*SMALL, "classifiers", *ENSEMBLES)
# The name of the pipeline step that the space of "classifiers" fills.
_STEP = "model"


def _space(model: str) -> dict[str, Dimension]:
    if model in FAMILIES:
        return FAMILIES[model].dimensions()
    # On the small tables, the rounds of histogram boosting are a hyperparameter like the others.
    return {
        "max_iter": Int(8, 128, log=True),
        "learning_rate": Float(0.02, 1, log=True),
        "max_leaf_nodes": Int(2, 32, log=True),
        "min_samples_leaf": Int(2, 64, log=True),
        "l2_regularization": Float(1e-3, 10, log=True),
        "max_features": Float(0.1, 1),
    }


def _runs(model: str, prefix: str, constants: dict[str, str]) -> ScoreTable:
    table = read(model)
    names = {"estimator__max_depth": "estimator"}
    columns = {prefix + names.get(name, name): cells for name, cells in table.columns.items()}
    return table.with_columns(constants | columns)


def load(name: str) -> tuple[RunTable, dict[str, Dimension]]:
    if not isinstance(name, str):
        raise TypeError(f"name must be one of {', '.join(map(repr, NAMES))}, not {name!r}")
    if name not in NAMES:
        raise ValueError(f"name: there is no bundled experience {name!r}; try {', '.join(map(repr, NAMES))}")
    if name != "classifiers":
        return as_runs(_runs(name, "", {}), name in ENSEMBLES), _space(name)
    from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
    from sklearn.svm import SVC

    options = SVC(), AdaBoostClassifier(), HistGradientBoostingClassifier()
    space: dict[str, Dimension] = {_STEP: Choice(dict(zip(SMALL, options, strict=True)))}
    for model in SMALL:
        space |= nested(_space(model), f"{_STEP}__", when={_STEP: model})
    return as_runs(joined([_runs(model, f"{_STEP}__", {_STEP: model}) for model in SMALL])), space
