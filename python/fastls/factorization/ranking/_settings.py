"""The options of a `Recommender`, and the model that they lead to."""

from functools import partial
from typing import Any, NamedTuple

from fastls._inputs import as_choice, as_count, as_number, as_seed, unless_auto
from fastls.factorization.ranking._als import fit_als
from fastls.factorization.ranking._ease import fit_ease
from fastls.factorization.ranking._ease_model import Ease
from fastls.factorization.ranking._events import WEIGHTINGS, Matrix
from fastls.factorization.ranking._scores import Model

_METHODS = ("ease", "als", "popularity")
# A row's solve then still fits the cache.
_MOST_FACTORS = 4096
# Lists have all but stopped changing by then.
_USUAL_EPOCHS = 15


class Options(NamedTuple):
    """What the caller asked for. None stands for "auto"."""

    method: str | None
    weighting: str | None
    alpha: float | None
    confidence: float | None
    n_epochs: int
    n_factors: int
    seed: int


def as_options(estimator: Any) -> Options:
    return Options(
        _as_choice(estimator.method, "method", _METHODS),
        _as_choice(estimator.weighting, "weighting", WEIGHTINGS),
        unless_auto(estimator.alpha, "alpha", as_number),
        unless_auto(estimator.confidence, "confidence", partial(as_number, positive=True)),
        unless_auto(estimator.n_epochs, "n_epochs", as_count) or _USUAL_EPOCHS,
        as_count(estimator.n_factors, "n_factors", maximum=_MOST_FACTORS),
        as_seed(estimator.random_state),
    )


def _as_choice(value: Any, argument: str, names: tuple[str, ...]) -> str | None:
    name = as_choice(value, argument, ("auto", *names))
    return None if name == "auto" else name


class Settings(NamedTuple):
    """A method with nothing left to choose. What it does not use is None."""

    method: str
    weighting: str
    alpha: float | None = None
    confidence: float | None = None
    n_epochs: int | None = None


def fit_model(matrix: Matrix, settings: Settings, options: Options) -> Model:
    """By "ease" or "als"."""
    assert settings.alpha is not None
    if settings.confidence is None or settings.n_epochs is None:
        return Ease.of(fit_ease(matrix, settings.alpha))
    return fit_als(
        matrix, options.n_factors, settings.alpha, settings.confidence, settings.n_epochs, options.seed
    )
