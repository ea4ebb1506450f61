"""A search's scorer, and which arguments of its `fit` go where."""

import inspect
import warnings
from typing import Any, NamedTuple

import sklearn
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing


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


def route(search: Any, scoring: Scoring, params: dict[str, Any]) -> Routed:
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **params)
        return Routed(dict(routed.estimator.fit), dict(routed.splitter.split), dict(routed.scorer.score))
    fit, score = dict(params), {}
    if (weights := params.get("sample_weight")) is not None:
        for scorer in (scoring.named or {"": scoring.scorer}).values():
            if _takes_weights(search.estimator.score if search.scoring is None else scorer):
                score["sample_weight"] = weights
            else:
                message = (
                    f"The scoring {scorer} does not support sample_weight, so every row counts alike in it"
                )
                warnings.warn(message, UserWarning, stacklevel=4)
    return Routed(fit, {"groups": fit.pop("groups", None)}, score)


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in get_routing_for_object(scorer).score.requests
    return "sample_weight" in inspect.signature(scorer).parameters
