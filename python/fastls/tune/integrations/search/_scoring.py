"""A search's scorer, and which arguments of its `fit` go where."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn.base import is_regressor
from sklearn.metrics import check_scoring

from fastls.tune.integrations.search._callbacks import HOOKS

Score = float | dict[str, float]


class Scoring(NamedTuple):
    """A search's metrics.

    Attributes
    ----------
    scorer : gives all of them in one call
    named : each one's scorer, if `scoring` lists several
    followed : the key of the one that guides the search, if `refit` names it. Otherwise the first does.
    builtin : scikit-learn's name for that one, if it has one
    by_predictions : whether all of them see only the model's predictions, and nothing else of it
    """

    scorer: Any
    named: dict[str, Any] | None
    followed: str | None
    builtin: str | None
    by_predictions: bool

    @classmethod
    def of(cls, estimator: Any, scoring: Any, refit: Any, error_score: Any) -> "Scoring":
        scorer = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
        followed, named = refit if isinstance(refit, str) else None, None
        if scoring is None or isinstance(scoring, str) or callable(scoring):
            given = {followed: scoring}
        else:
            given = dict(scoring) if isinstance(scoring, Mapping) else {name: name for name in scoring}
            named = {str(name): check_scoring(estimator, each) for name, each in given.items()}
        main = given.get(followed, next(iter(given.values())))
        builtin = (
            main if isinstance(main, str) else "r2" if main is None and is_regressor(estimator) else None
        )
        # Only what `make_scorer` returns has this method.
        plain = all(not callable(each) or hasattr(each, "set_score_request") for each in given.values())
        return cls(scorer, named, followed, builtin, plain)

    def guiding(self, score: Score) -> float:
        """The metric that guides the search."""
        if isinstance(score, dict):
            return score[self.followed] if self.followed in score else next(iter(score.values()))
        return score


class Routed(NamedTuple):
    """The arguments for the estimator's fit, the splitter, the scorer, and each hook of the callbacks."""

    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, Any]
    hooks: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, routed: Any, params: dict[str, Any]) -> "Routed":
        """From scikit-learn's routing of `params`. Callbacks that make no request get the weights."""
        weights = {} if params.get("sample_weight") is None else {"sample_weight": params["sample_weight"]}
        hooks = {hook: dict(routed.get("callback", {}).get(hook, weights)) for hook in HOOKS}
        return cls(dict(routed.estimator.fit), dict(routed.splitter.split), dict(routed.scorer.score), hooks)
