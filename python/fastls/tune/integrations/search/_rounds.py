"""Chooses the number of rounds of boosting from staged fits of all folds."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from fastls.tune.integrations.search._folds import Fold, Job, Split
from fastls.tune.models._boosting import Booster, Stop
from fastls.tune.models._staging import predicts_as_plain_fit
from fastls.tune.models._wrappers import final_model, transforms_target, wrappers
from fastls.tune.space._dimensions import Array

# Folds that stopped early are refitted if that could lower the mean loss by more than this share. The first
# is for a candidate that might then be the best; the second for others, whose scores only inform the
# surrogate.
MIN_GAIN = 2e-3
MIN_GAIN_BEHIND = 0.02
# A scorer other than the model's loss is evaluated at round counts STEP times apart: upwards from the best
# loss, and downwards until MISSES evaluations in a row have not improved.
STEP = 1.3
MISSES = 3
# Such a score often improves for longer than the loss, so early stopping's patience is multiplied by this.
MORE_PATIENCE = 2

# The scorers that a model's own loss stands for, and the score's distance from a perfect one, given y.
_OWN_LOSS: dict[tuple[str | None, str | None], Callable[[Array, Any], Array]] = {
    ("log_loss", "neg_log_loss"): lambda losses, y: losses,
    ("squared_error", "neg_mean_squared_error"): lambda losses, y: losses,
    ("squared_error", "neg_root_mean_squared_error"): lambda losses, y: np.sqrt(losses),
    ("squared_error", "r2"): lambda losses, y: losses / (np.var(np.asarray(y, dtype=float)) or 1.0),
}


class Rounds:
    """The choice for one candidate, which is `estimator` with all of its parameters set.

    Attributes
    ----------
    name : the parameter that gets the rounds
    stop : when each fold's first fit ends
    exact : whether a staged fit scores as a plain one would. If not, plain fits must follow.
    """

    def __init__(self, job: Job, booster: Booster, estimator: Any, splits: Sequence[Split]) -> None:
        self._job, self.booster, self._splits = job, booster, splits
        self.prefix, model = final_model(estimator)
        self.given = model.get_params()
        self.name = self.prefix + booster.name_in(self.given, booster.rounds)
        self.exact = job.scoring.by_predictions and predicts_as_plain_fit(booster, estimator)
        same_weights = (job.weights(splits[0][1]) is None) == (job.routed.score.get("sample_weight") is None)
        same_rows = same_weights and not booster.weighs_classes(self.given)
        same_target = not any(map(transforms_target, wrappers(estimator)))
        key = booster.loss(model), job.scoring.builtin
        self._as_score = _OWN_LOSS.get(key) if same_rows and same_target else None
        rounds, patience = booster.stop(self.given)
        self.stop = Stop(rounds, patience * (1 if self._as_score else MORE_PATIENCE))

    def choose(self, folds: Sequence[Fold], to_beat: float, lengthened: bool) -> tuple[int, int]:
        """The best rounds that every fold has reached, and how many they should reach to be sure of that.

        `to_beat` is the best score of other candidates, and `lengthened` whether a fold has been refitted.
        """
        curves = self._curves(folds)
        reached = min(map(len, curves))
        perfect = float(self._job.scoring.builtin == "r2")
        best, wanted = lowest_mean(curves, perfect - to_beat if self._as_score else math.inf, lengthened)
        wanted = min(wanted, self.stop.rounds)
        if self._as_score or wanted > reached:
            return best, wanted
        scores = climb(lambda rounds: self._mean_score(folds, rounds), best, reached)
        best, *others = sorted(scores, key=lambda rounds: -scores[rounds])
        # Doubling the rounds is about three more steps.
        gaining = (
            best == reached and others and scores[best] + 3 * (scores[best] - scores[max(others)]) > to_beat
        )
        return best, min(2 * reached, self.stop.rounds) if gaining else reached

    def by_loss(self, folds: Sequence[Fold]) -> int:
        return lowest_mean(self._curves(folds), -math.inf, False)[0]

    def _curves(self, folds: Sequence[Fold]) -> list[Array]:
        curves = []
        for fold, (_, test) in zip(folds, self._splits, strict=False):
            assert fold.staged is not None
            losses = np.nan_to_num(fold.staged.losses, nan=np.inf, posinf=np.inf)
            curves.append(
                self._as_score(losses, _safe_indexing(self._job.y, test)) if self._as_score else losses
            )
        return curves

    def _mean_score(self, folds: Sequence[Fold], rounds: int) -> float:
        """A scorer may warn of, or fail on, a model of a few rounds. That only rules those rounds out."""
        job, copies = replace(self._job, error_score=math.nan), [replace(fold) for fold in folds]
        with warnings.catch_warnings(action="ignore"):
            for fold, split in zip(copies, self._splits, strict=True):
                job.score_at(fold, split, self.booster, rounds)
        return float(np.mean([job.guiding(fold) for fold in copies]))


def lowest_mean(curves: Sequence[Array], to_beat: float, lengthened: bool) -> tuple[int, int]:
    """The rounds with the lowest mean loss among those that all curves have, and the length they should have.

    A curve that has ended was rising. If it stayed level instead, and the mean were then clearly lowest at a
    later round, that round is worth reaching. Once curves have been `lengthened`, the folds are known to
    disagree, and a mean that is still falling at its end is expected to fall as much again.
    """
    reached, longest = min(map(len, curves)), max(map(len, curves))
    mean = np.mean([np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves], axis=0)
    best = int(mean[:reached].argmin())
    if not math.isfinite(lowest := mean[best]):
        return best + 1, reached
    gain, wanted = lowest - mean.min(), int(mean.argmin()) + 1
    if (
        lengthened
        and best >= 0.9 * reached
        and (recent := mean[: 3 * reached // 4 + 1].min() - lowest) > gain
    ):
        gain, wanted = recent, 2 * reached
    least = MIN_GAIN if lowest - gain < to_beat else MIN_GAIN_BEHIND
    return best + 1, wanted if gain > least * abs(lowest) else reached


def climb(score: Callable[[int], float], start: int, most: int) -> dict[int, float]:
    """{rounds: score} around `start`, which is first and so wins ties. Only it, if it has no score."""
    scores, rounds = {start: score(start)}, start
    if not math.isfinite(scores[start]):
        return scores
    while rounds < most:
        rounds = min(math.ceil(rounds * STEP), most)
        scores[rounds] = score(rounds)
    rounds, misses, best = start, 0, scores[start]
    while rounds > 1 and misses < MISSES:
        rounds = max(math.floor(rounds / STEP), 1)
        scores[rounds] = score(rounds)
        misses, best = (0, scores[rounds]) if scores[rounds] > best else (misses + 1, best)
    return {rounds: value for rounds, value in scores.items() if not math.isnan(value)}
