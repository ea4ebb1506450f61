"""The space that is searched when the user gives none."""

from typing import Any

from fastls.tune.experience.bundled._families import FAMILIES, family_of
from fastls.tune.experience.bundled._spaces import nested, space_of
from fastls.tune.experience.runs._pipelines import last_step, model_name
from fastls.tune.space._dimensions import Dimension


def space_for(estimator: Any) -> dict[str, Dimension]:
    """Return the space that `SMBOSearchCV` searches for this estimator when it is given none.

    Parameters
    ----------
    estimator : estimator
        Alone or at the end of a pipeline: a classifier or regressor of LightGBM, XGBoost or CatBoost;
        scikit-learn's histogram gradient boosting, random forests, extra trees, nearest neighbours, MLPs,
        `AdaBoostClassifier`, `LogisticRegression`, `SVC` or `SVR`; or a recommender of fastls.

    Returns
    -------
    dict
        A new one, under the names that `estimator.set_params` takes. That of a boosting library lacks the
        number of rounds, which the search finds from each fit.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from fastls import tune
    >>> list(tune.space_for(RandomForestRegressor()))
    ['max_features', 'min_samples_leaf', 'max_samples']
    """
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise TypeError(
            f"estimator must be an instance of an estimator, such as SVC(), not {estimator!r:.60}"
        )
    prefix, last = last_step(estimator)
    if (family := family_of(last)) is None:
        raise ValueError(
            f"space is needed: fastls has none for {model_name(estimator)} with these settings. "
            f"It has one for {', '.join(each.title for each in FAMILIES)}. "
            "Write your own with this model's names, like\n"
            f'    {{"{prefix}alpha": tune.Float(1e-3, 10, log=True), "{prefix}max_depth": tune.Int(2, 12), '
            f'"{prefix}loss": tune.Choice(["huber", "squared_error"])}}'
        )
    return nested(space_of(family, last), prefix)
