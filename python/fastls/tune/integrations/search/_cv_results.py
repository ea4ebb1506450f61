"""A search's `cv_results_`, laid out as scikit-learn's searches have them."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from fastls._output._warnings import warn
from fastls.tune.integrations.search._candidates import Candidate


def metric_names(candidates: list[Candidate]) -> list[str] | None:
    """None for a single metric. A callable shows only by its results whether it has several."""
    scores = (fold.test for candidate in candidates for fold in candidate.folds)
    return next((list(score) for score in scores if isinstance(score, dict)), None)


def report_failures(candidates: list[Candidate], error_score: Any) -> None:
    folds = [fold for candidate in candidates for fold in candidate.folds]
    errors = [fold.error for fold in folds if fold.error]
    advice = f"error_score='raise' shows more. The first cause:\n{errors[0]}" if errors else ""
    if len(errors) == len(folds):
        raise ValueError(f"All the {len(folds)} fits failed. {advice}")
    if errors:
        message = (
            f"{len(errors)} fits failed out of a total of {len(folds)} and score {error_score}. {advice}"
        )
        warn(message, FitFailedWarning)


def cv_results(
    candidates: list[Candidate], n_splits: int, metrics: list[str] | None, error_score: Any, train: bool
) -> dict[str, Any]:
    """The folds that a pruned candidate skipped are NaN, and so is its mean score."""
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = [[getattr(fold, name) for fold in candidate.folds] for candidate in candidates]
        results[f"mean_{name}"], results[f"std_{name}"] = (
            np.array([*map(f, times)]) for f in (np.mean, np.std)
        )
    params = [candidate.params for candidate in candidates]
    for name in dict.fromkeys(name for each in params for name in each):
        results[f"param_{name}"] = _column(params, name)
    results["params"] = params
    pruned = np.array([candidate.pruned for candidate in candidates])
    for metric in metrics or ["score"]:
        for side in ("test", "train") if train else ("test",):
            table = np.full((len(candidates), n_splits), np.nan)
            for row, candidate in zip(table, candidates, strict=True):
                scores = [getattr(fold, side) for fold in candidate.folds]
                row[: len(scores)] = [
                    error_score if s is None else s[metric] if metrics else s for s in scores
                ]
            results |= {f"split{index}_{side}_{metric}": column for index, column in enumerate(table.T)}
            means = results[f"mean_{side}_{metric}"] = table.mean(axis=1)
            with np.errstate(invalid="ignore"):
                results[f"std_{side}_{metric}"] = table.std(axis=1)
            if not np.isfinite(means[~pruned]).all():
                warn(f"One or more of the {side} scores are non-finite: {means}")
            if side == "test":
                ranks = rankdata(-means, method="min", nan_policy="omit")
                last = np.count_nonzero(~np.isnan(means)) + 1
                results[f"rank_test_{metric}"] = np.where(np.isnan(means), last, ranks).astype(np.int32)
    return results


def _column(params: list[dict[str, Any]], name: str) -> Any:
    """Masked where a candidate lacks the parameter, and of objects unless all its values are numbers."""
    values = {index: each[name] for index, each in enumerate(params) if name in each}
    numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in values.values())
    blank = np.zeros(len(params), np.array([*values.values()]).dtype if numeric else object)
    column: Any = np.ma.MaskedArray(blank, mask=True)
    for index, value in values.items():
        column[index] = value
    return column
