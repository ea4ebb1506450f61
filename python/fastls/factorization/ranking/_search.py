"""The choice of a method and its settings, by NDCG@10 on held-out pairs.

Each method climbs a grid of its own. The grid is laid out from the matrix's largest singular value σ and its
density, so that it stands in the same place on any data. Effort is planned from the sizes and never from the
clock, which keeps the choice repeatable.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from fastls._output._progress import Progress
from fastls.factorization.ranking import _als, _ease
from fastls.factorization.ranking._events import Events, Matrix
from fastls.factorization.ranking._settings import POPULARITY, Options, Settings, fit_model
from fastls.factorization.ranking._validation import Scores, Validation, beats, hold_out

# The operations of EASE's inverse that take about as long as a search of ALS's settings does for each pair,
# and for each user or item.
_WORK_OF_PAIR, _WORK_OF_ID = 1e6, 1e7
# The shares of that work for each alpha that EASE tries, and for its comparison with the other methods.
_SHARE_TO_TRY, _SHARE_TO_COMPARE = 1 / 40, 1 / 3
# An inverse of the first size is too quick to be worth saving. One of the second, a gigabyte, is worth
# computing once, however few the pairs.
_QUICK_SIZE, _ACCEPTED_SIZE = 2_500, 16_000
# ALS's settings rank the same after this many epochs as at the end.
_SEARCH_EPOCHS = 6
# Fine steps gain a few percent, so a method that has less than this share of a rival's score takes none.
_WITHIN_REACH = 0.9
# Held-out pairs flatter whatever learns less, since the last fit has more to learn from; and the best of many
# tries is partly luck. So a heavier setting or a model must win by one standard error, and ALS over EASE,
# with its two settings and low rank, by two.
_ERRORS_TO_BEAT = {"lighter": 1, "popularity": 1, "ease": 2}


class Point(NamedTuple):
    """Whole steps from the usual settings, along each axis of a grid."""

    alpha: int = 0
    confidence: int = 0
    weighting: int = 0


class Grid(NamedTuple):
    """A method's settings at each point within the `ranges` of the axes. A climb begins with the `scan`."""

    settings: Callable[[Point], Settings]
    ranges: tuple[range, range, range]
    scan: tuple[int, ...]

    def holds(self, point: Point) -> bool:
        return all(step in allowed for step, allowed in zip(point, self.ranges, strict=True))


class Choice(NamedTuple):
    """The `scores` are those of each method that was tried, at its best settings."""

    settings: Settings
    scores: dict[str, float]


def choose(events: Events, options: Options) -> Choice:
    methods = _candidates(events, options)
    if not methods:
        return Choice(POPULARITY, {})
    usual = _GRIDS[methods[0]](events, options)
    settled = options.method is not None and all(len(axis) == 1 for axis in usual.ranges)
    validation = None if settled else hold_out(events, options.seed)
    if validation is None:
        return Choice(usual.settings(Point()), {})
    chosen, scores = POPULARITY, {"popularity": validation.ndcg(None, "binary")}
    with Progress("validating", None, "fit") as progress:
        for method in methods:
            rival = scores["ease"].mean() if "ease" in scores else 0
            settings, scores[method] = _search(method, validation, options, rival, progress)
            if options.method or beats(scores[method], scores[chosen.method], _ERRORS_TO_BEAT[chosen.method]):
                chosen = settings
    return Choice(chosen, {method: float(each.mean()) for method, each in scores.items()})


def _candidates(events: Events, options: Options) -> list[str]:
    """The methods to try beside popularity. One that was asked for and cannot fit is refused at once."""
    if options.method == "popularity":
        return []
    if options.method == "ease":
        _ease.require_room(events.shape)
        return ["ease"]
    _als.require_room(sum(events.shape), options.n_factors)
    if options.method == "als" or min(events.shape) > max(_inverse_size(events, 1), _ACCEPTED_SIZE):
        return ["als"]
    try:
        _ease.require_room(events.shape, _ease.MOST_BYTES)
    except MemoryError:
        return ["als"]
    return ["ease", "als"]


def _inverse_size(events: Events, share: float) -> int:
    """The largest inverse that takes this share of the work."""
    work = _WORK_OF_PAIR * len(events.strengths.others) + _WORK_OF_ID * sum(events.shape)
    return max(int(math.cbrt(share * work)), _QUICK_SIZE)


def _search(
    method: str, validation: Validation, options: Options, rival: float, progress: Progress
) -> tuple[Settings, Scores]:
    """Where EASE's inverse is slow, it is tried on the most popular items, and then once on more or all."""
    trial = final = validation
    if method == "ease":
        sizes = (_inverse_size(validation.events, share) for share in (_SHARE_TO_TRY, _SHARE_TO_COMPARE))
        trial, final = map(validation.within, sizes)
    grid, score = _GRIDS[method](trial.events, options), _scoring(trial, options, progress)
    point = _climb(grid, lambda point: score(grid.settings(point)), rival)
    if final is not trial:
        score = _scoring(final, options, progress)
    return grid.settings(point), score(grid.settings(point))


def _scoring(validation: Validation, options: Options, progress: Progress) -> Callable[[Settings], Scores]:
    matrices: dict[str, Matrix] = {}

    @cache
    def score(settings: Settings) -> Scores:
        if settings.weighting not in matrices:
            matrices.clear()
            matrices[settings.weighting] = validation.events.matrix(settings.weighting)
        short = settings._replace(n_epochs=settings.n_epochs and min(settings.n_epochs, _SEARCH_EPOCHS))
        ndcg = validation.ndcg(fit_model(matrices[settings.weighting], short, options), settings.weighting)
        progress.advance(note=f"{settings.method}, NDCG@10 {ndcg.mean():.3f}")
        return ndcg

    return score


def _climb(grid: Grid, score: Callable[[Point], Scores], rival: float) -> Point:
    """Heavy penalties all score about as popularity does, so a climb alone could stay on that plateau."""
    best = max(filter(grid.holds, map(Point, grid.scan)), key=lambda point: score(point).mean())
    for moves in [(2, 0, 0), (0, 2, 0), (0, 0, 1)], [(1, 0, 0), (0, 1, 0)]:
        before = None
        while best != before:
            before = best
            for move in moves:
                for sign, errors in (-1, 0), (1, _ERRORS_TO_BEAT["lighter"]):
                    near = Point(*(step + sign * change for step, change in zip(best, move, strict=True)))
                    if grid.holds(near) and beats(score(near), score(best), errors):
                        best = near
                        break
        if score(best).mean() < _WITHIN_REACH * rival:
            break
    return best


def _axis(given: float | None, lowest: int, highest: int) -> range:
    return range(lowest, highest + 1) if given is None else range(1)


def _weightings(events: Events, given: str | None) -> list[str]:
    if given is not None:
        return [given]
    return ["log", "binary"] if events.strengths.values.min() < events.strengths.values.max() else ["log"]


def _norms(events: Events) -> Callable[[str], float]:
    return cache(lambda weighting: events.matrix(weighting).norm())


def _ease_grid(events: Events, options: Options) -> Grid:
    """The penalty competes with the squared singular values: from σ² / 5,000 to 16·σ²."""
    given = options.weighting or (None if options.alpha is None else "log")
    weightings, norm = _weightings(events, given), _norms(events)

    def settings(point: Point) -> Settings:
        weighting, alpha = weightings[point.weighting], options.alpha
        if alpha is None:
            alpha = _rounded(norm(weighting) ** 2 * 2 ** (0.75 * point.alpha - 6))
        return Settings("ease", weighting, alpha)

    return Grid(settings, (_axis(options.alpha, -8, 13), range(1), range(len(weightings))), (0, 6))


def _als_grid(events: Events, options: Options) -> Grid:
    """A direction vanishes once alpha passes confidence times its singular value, so alpha scales with σ.

    A higher confidence c also stiffens the directions that are left, so the best alpha grows more slowly than
    c. Sparser data need a higher c to keep their few ones from drowning among the zeros.
    """
    given = options.weighting or (None if options.confidence is None else "linear")
    weightings, norm = _weightings(events, given), _norms(events)
    usual = 0.3 * math.sqrt(math.prod(events.shape) / len(events.strengths.others))

    def settings(point: Point) -> Settings:
        weighting, alpha, confidence = weightings[point.weighting], options.alpha, options.confidence
        if confidence is None:
            confidence = _rounded(usual * 2 ** (0.75 * point.confidence) / events.typical_weight(weighting))
        if alpha is None:
            c = confidence * events.typical_weight(weighting)
            share = min(0.1 * c**-0.3 * 2 ** (0.5 * point.alpha), _als.HEAVIEST_SHARE)
            alpha = _rounded(share * confidence * norm(weighting))
        return Settings("als", weighting, alpha, confidence, options.n_epochs)

    ranges = _axis(options.alpha, -12, 12), _axis(options.confidence, -10, 10), range(len(weightings))
    return Grid(settings, ranges, (0, -4, 4, 8))


def _rounded(value: float) -> float:
    """To digits that can be copied into a later call."""
    return float(f"{value:.3g}")


_GRIDS = {"ease": _ease_grid, "als": _als_grid}
