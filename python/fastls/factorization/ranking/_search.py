"""The choice of a method and its settings, by NDCG@10 on held-out pairs.

Each method climbs a grid of its own. The grid is laid out from the matrix's largest singular value σ and its
density, so that it stands in the same place on any data. Effort is planned from the sizes and never from the
clock, which keeps the choice repeatable.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from fastls._output._progress import Progress
from fastls.factorization.ranking import _als, _ease
from fastls.factorization.ranking._blending import Blender, Proposal, usual_blend
from fastls.factorization.ranking._events import Events, Matrix
from fastls.factorization.ranking._scores import Model, shares
from fastls.factorization.ranking._settings import Options, Settings, fit_model
from fastls.factorization.ranking._timeline import Blend
from fastls.factorization.ranking._validation import Scores, Validation, beats, hold_out, hold_out_latest
from fastls.factorization.serving._lists import Lists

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
# The half-lives of a history, in baskets, that are tried first; and the one that stands without evidence, if
# the next event is wanted.
_HALFLIVES, _USUAL_HALFLIFE = (24.0, 6.0, 1.5), 12.0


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
    blend: Blend | None = None


def choose(events: Events, options: Options) -> Choice:
    """Without times."""
    methods, chosen = _candidates(events, options), _popularity(options)
    if not methods:
        return Choice(chosen, {})
    usual = _GRIDS[methods[0]](events, options)
    settled = options.method is not None and all(len(axis) == 1 for axis in usual.ranges)
    validation = None if settled else hold_out(events, options.seed)
    if validation is None:
        return Choice(usual.settings(Point()), {})
    totals = validation.events.weights(chosen.weighting).totals(events.n_items)
    scores = {"popularity": validation.ndcg_of_popularity(shares(totals, events.shape[0]))}
    with Progress("validating", None, "fit") as progress:
        for method in methods:
            rival = scores["ease"].mean() if "ease" in scores else 0
            judge, settings, _ = _search(method, validation, options, rival, None, progress)
            scores[method] = judge.score(settings, math.inf)
            if options.method or beats(scores[method], scores[chosen.method], _ERRORS_TO_BEAT[chosen.method]):
                chosen = settings
    return Choice(chosen, {method: float(each.mean()) for method, each in scores.items()})


def choose_in_time(events: Events, log: Lists, horizon: float | None, options: Options) -> Choice:
    """Methods are compared on the items that are new to a user, each in a blend if that helps."""
    methods, chosen = _candidates(events, options), _popularity(options)
    usual = usual_blend(events, log, horizon, chosen.weighting)
    halflife = _USUAL_HALFLIFE if horizon is None else math.inf
    validation = hold_out_latest(events, log, horizon, options.seed)
    if methods and not (validation and validation.conclusive):
        chosen, methods = _GRIDS[methods[0]](events, options).settings(Point()), []
    if validation is None:
        return Choice(
            chosen, {}, usual._replace(history_halflife=halflife, trend_weight=float(chosen.alpha is None))
        )
    blender, rival = Blender(validation, usual, log, horizon), 0.0
    with Progress("validating", None, "fit") as progress:
        model = None if chosen.alpha is None else _Judge(validation, options, progress).model(chosen)
        proposals: dict[str, Proposal] = {
            chosen.method: blender.for_new_items(model, chosen.weighting, halflife, validation)
        }
        start, means = math.inf, {}
        for method in methods:
            judge, settings, start = _search(method, validation, options, rival, start, progress)
            means[method] = float(judge.score(settings, start).mean())
            if means[method] < rival:
                continue  # Blending costs several fits' time, and both would gain alike.
            rival, model = means[method], judge.model(settings)
            proposals[method] = blender.for_new_items(model, settings.weighting, start, judge.validation)
            scores, others = proposals[method].scores, proposals[chosen.method].scores
            if options.method or beats(scores, others, _ERRORS_TO_BEAT[chosen.method]):
                chosen = settings
    means |= {
        method: float(each.scores.mean()) for method, each in proposals.items() if validation.conclusive
    }
    return Choice(chosen, means, blender.for_repeats(proposals[chosen.method]))


def _popularity(options: Options) -> Settings:
    return Settings("popularity", options.weighting or "binary")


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


class _Judge:
    """Fits and scores settings. It holds one model at a time."""

    def __init__(self, validation: Validation, options: Options, progress: Progress) -> None:
        self.validation, self._options, self._progress = validation, options, progress
        self._matrix: Callable[[str], Matrix] = lru_cache(1)(validation.events.matrix)
        self._latest: dict[Settings, Model] = {}
        self._scores: dict[tuple[Settings, float], Scores] = {}

    def model(self, settings: Settings) -> Model:
        if settings not in self._latest:
            self._latest.clear()
            short = settings._replace(n_epochs=settings.n_epochs and min(settings.n_epochs, _SEARCH_EPOCHS))
            self._latest[settings] = fit_model(self._matrix(settings.weighting), short, self._options)
        return self._latest[settings]

    def score(self, settings: Settings, halflife: float) -> Scores:
        if (key := (settings, halflife)) not in self._scores:
            self._scores[key] = ndcg = self.validation.ndcg(
                self.model(settings), settings.weighting, halflife
            )
            self._progress.advance(note=f"{settings.method}, NDCG@10 {ndcg.mean():.3f}")
        return self._scores[key]

    def best_halflife(self, settings: Settings, start: float) -> float:
        """A finite one must beat none at all by more than the noise."""
        tried = _HALFLIVES if start == math.inf else (start, 2 * start, start / 2)
        best = max(tried, key=lambda halflife: self.score(settings, halflife).mean())
        return best if beats(self.score(settings, best), self.score(settings, math.inf), 1) else math.inf


def _search(
    method: str,
    validation: Validation,
    options: Options,
    rival: float,
    halflife: float | None,
    progress: Progress,
) -> tuple[_Judge, Settings, float]:
    """The last comparison's judge, the best settings, and the best half-life if given one to start from.

    Where EASE's inverse is slow, it is tried on the most popular items, and then once on more or all.
    """
    trial = final = validation
    if method == "ease":
        sizes = (_inverse_size(validation.events, share) for share in (_SHARE_TO_TRY, _SHARE_TO_COMPARE))
        trial, final = map(validation.within, sizes)
    grid, judge = _GRIDS[method](trial.events, options), _Judge(trial, options, progress)
    best = halflife or math.inf
    if halflife and not rival:
        best = judge.best_halflife(grid.settings(Point()), best)
    settings = grid.settings(_climb(grid, lambda point: judge.score(grid.settings(point), best), rival))
    if best < math.inf:
        best = judge.best_halflife(settings, best)
    return judge if final is trial else _Judge(final, options, progress), settings, best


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
