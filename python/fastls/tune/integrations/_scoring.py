"""A search's scorer, and which arguments of its `fit` go where."""

from typing import Any, NamedTuple

import sklearn
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import process_routing

from fastls._output._warnings import warn
from fastls.tune.integrations._callbacks import HOOKS


class Scoring(NamedTuple):
    """`scorer` gives all metrics in one call, and `named` has them apart if `scoring` lists several."""

    scorer: Any
    named: dict[str, Any] | None

    @classmethod
    def of(cls, estimator: Any, scoring: Any, error_score: Any) -> "Scoring":
        scorer = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
        if scoring is None or isinstance(scoring, str) or callable(scoring):
            return cls(scorer, None)
        pairs = scoring.items() if isinstance(scoring, dict) else zip(scoring, scoring, strict=True)
        return cls(scorer, {name: check_scoring(estimator, each) for name, each in pairs})


class Routed(NamedTuple):
    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, Any]
    hooks: dict[str, dict[str, Any]]


def route(search: Any, params: dict[str, Any]) -> Routed:
    weights = {} if params.get("sample_weight") is None else {"sample_weight": params["sample_weight"]}
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **params)
        # Callbacks make requests only since scikit-learn 1.10.
        hooks = {hook: dict(routed.get("callback", {}).get(hook, weights)) for hook in HOOKS}
        return Routed(
            dict(routed.estimator.fit), dict(routed.splitter.split), dict(routed.scorer.score), hooks
        )
    fit = dict(params)
    return Routed(fit, {"groups": fit.pop("groups", None)}, weights, dict.fromkeys(HOOKS, weights))


def call_scorer(scorer: Any, arguments: tuple[Any, ...], params: dict[str, Any]) -> Any:
    """Nothing public says whether the metric inside a scorer takes weights, so it has to be tried."""
    try:
        return scorer(*arguments, **params)
    except TypeError:
        if params.keys() != {"sample_weight"}:
            raise
    score = scorer(*arguments)
    warn(f"The scoring {scorer} does not support sample_weight, so it counts all rows alike")
    return score
