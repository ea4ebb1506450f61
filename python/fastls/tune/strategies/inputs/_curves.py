"""A study's learning curves: the best trial's, and forecasts of the pruned trials' final scores."""

import math
from collections import deque
from collections.abc import Iterable, Mapping

import numpy as np

from fastls.tune.strategies.inputs._forecast import Curve, Incumbent

# One complete trial does not show whether all end at the same step, or whether reports track the score.
MIN_COMPLETE = 2
# If a trial ended before SAME_LENGTH of the longest, lengths vary (by early stopping, or a hyperparameter). A
# trial is then expected to run up to OPEN_END times the longest so far.
SAME_LENGTH, OPEN_END = 0.9, 4.0
# So many of the latest complete trials show how scores relate to reports.
N_RECENT = 50
# When the incumbent changes, this many forecasts are recomputed for each suggestion. The others wait.
N_RENEWED = 16
# A relative standard deviation below this is rounding error.
ROUNDING = 1e-12


class Curves:
    """The curves of a study's finished trials. The time to add one does not grow with their number."""

    def __init__(self, sign: float) -> None:
        self._sign = sign
        self._best = -math.inf
        self._best_curve: Curve | None = None
        self._incumbent: Incumbent | None = None
        # Of complete trials: the score, the best report, the last report and its time.
        self._recent: deque[tuple[float, float, float, float]] = deque(maxlen=N_RECENT)
        self._score_per_report = 1.0
        self._stale = False
        self._pruned: dict[int, Curve] = {}
        self._forecasts: dict[int, tuple[float, float]] = {}
        self._outdated: list[int] = []

    def add_complete(self, reports: Mapping[int, float], score: float, feasible: bool) -> None:
        if len((curve := Curve.of(reports, self._sign)).losses):
            self._recent.append((score, -curve.losses.min(), -curve.losses[-1], curve.times[-1]))
            if feasible and score > self._best:
                self._best, self._best_curve = score, curve
            self._stale = True

    def add_pruned(self, position: int, reports: Mapping[int, float]) -> None:
        if not (curve := Curve.of(reports, self._sign)).diverged_at:
            self._pruned[position] = curve

    def incumbent(self) -> Incumbent | None:
        """The incumbent, once enough trials are complete to prune by it."""
        return self._current_incumbent() if len(self._recent) >= MIN_COMPLETE else None

    def forecasts(self) -> dict[int, tuple[float, float]]:
        """By position, the mean and standard deviation of the score that each pruned trial headed for."""
        if (incumbent := self._current_incumbent()) is None:
            return {}
        due, self._outdated = self._outdated[:N_RENEWED], self._outdated[N_RENEWED:]
        for position in {*due, *(self._pruned.keys() - self._forecasts.keys())}:
            _, shortfall, deviation = incumbent.forecast(self._pruned[position])
            # A pruned trial was behind, whichever rule pruned it, so its forecast stays below the best.
            score = self._best - self._score_per_report * max(shortfall, deviation / 2)
            deviation *= self._score_per_report
            self._forecasts[position] = (
                (score, deviation) if abs(score) + deviation < math.inf else (math.nan, 0)
            )
        return self._forecasts

    def forecast_positions(self) -> list[int]:
        """The positions that `forecasts` would have."""
        return list(self._pruned) if self._current_incumbent() else []

    def keep_only(self, positions: Iterable[int]) -> None:
        """Drop the other pruned trials, and all forecasts, which depend on when they were made."""
        self._pruned = {at: self._pruned[at] for at in positions if at in self._pruned}
        self._forecasts, self._outdated = {}, []

    def _current_incumbent(self) -> Incumbent | None:
        """None before a feasible trial is complete, and while better reports go with worse scores."""
        if self._stale and self._best_curve is not None:
            table = np.array(self._recent).T
            scores, peaks, lasts = table[:3] / (np.abs(table[:3]).max() or 1.0)
            # Is a score the best report or the last? A tie goes to the best, which never prunes a trial that
            # has already won.
            by_peak = bool(np.abs(scores - peaks).sum() <= np.abs(scores - lasts).sum())
            reports, lengths = peaks if by_peak else lasts, table[3]
            self._score_per_report = 1.0
            if min(reports.std(), scores.std()) > ROUNDING:
                agreement = (scores - scores.mean()) @ (reports - reports.mean())
                self._score_per_report = math.copysign(scores.std() / reports.std(), agreement)
            end, old = float(lengths.max()), self._incumbent
            end *= OPEN_END if lengths.min() < SAME_LENGTH * end else 1
            if not (old and old.curve is self._best_curve and (old.end, old.by_peak) == (end, by_peak)):
                self._incumbent = Incumbent(self._best_curve, self._sign, end, by_peak)
                self._outdated = sorted(self._forecasts, key=self._forecasts.__getitem__, reverse=True)
            self._stale = False
        return self._incumbent if self._score_per_report > 0 else None
