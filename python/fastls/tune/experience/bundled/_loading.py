"""`Experience.bundled`: a shipped table with its space."""

from fastls.tune.experience.bundled._spaces import SPACES, nested
from fastls.tune.experience.bundled._tables import ENSEMBLES, SMALL, ScoreTable, as_runs, joined, read
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.space._dimensions import Choice, Dimension

NAMES = (*SMALL, "classifiers", *ENSEMBLES)
# The name of the pipeline step that the space of "classifiers" fills.
_STEP = "model"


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
    if name in SPACES:
        return as_runs(_runs(name, "", {}), name in ENSEMBLES), SPACES[name]()
    from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
    from sklearn.svm import SVC

    options = SVC(), AdaBoostClassifier(), HistGradientBoostingClassifier()
    space: dict[str, Dimension] = {_STEP: Choice(dict(zip(SMALL, options, strict=True)))}
    for model in SMALL:
        space |= nested(SPACES[model](), f"{_STEP}__", when={_STEP: model})
    return as_runs(joined([_runs(model, f"{_STEP}__", {_STEP: model}) for model in SMALL])), space
