"""Hyperparameter tuning that learns from earlier runs."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fastls.tune._experience import Experience
from fastls.tune._space_for import space_for
from fastls.tune._study import Study, studies
from fastls.tune.comparison._comparison import Comparison
from fastls.tune.comparison._replay import compare
from fastls.tune.experience._meta_features import meta_features
from fastls.tune.space._dimensions import Choice, Float, Int
from fastls.tune.strategies import Exhausted
from fastls.tune.study._outcome import Pruned
from fastls.tune.study._trial import Trial

if TYPE_CHECKING:
    from fastls.tune.integrations._optuna import OptunaSampler

__all__ = [
    "Choice",
    "Comparison",
    "Exhausted",
    "Experience",
    "Float",
    "Int",
    "OptunaSampler",
    "Pruned",
    "Study",
    "Trial",
    "compare",
    "meta_features",
    "space_for",
    "studies",
]


def __getattr__(name: str) -> Any:
    if name != "OptunaSampler":
        raise AttributeError(f"module 'fastls.tune' has no attribute {name!r}")
    if find_spec("optuna") is None:
        # Refusing only the call keeps `import *` and `help` working without Optuna.
        return _without_optuna
    from fastls.tune.integrations._optuna import OptunaSampler

    return OptunaSampler


def __dir__() -> list[str]:
    return list(__all__)


def _without_optuna(*arguments: object, **options: object) -> None:
    raise ImportError("tune.OptunaSampler needs Optuna: pip install optuna")
