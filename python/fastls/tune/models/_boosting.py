"""What an adapter of a boosting library provides, so that one fit serves every number of rounds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fastls.tune.models._family import Family, Params
from fastls.tune.space._dimensions import Array

# It bounds the time of a fit. An estimator that was given more rounds may use those.
MAX_ROUNDS = 1000
# A fit stops once the learning rates of its rounds without a gain add up to this, within these counts.
PATIENCE = 2.0
PATIENCE_ROUNDS = 15, 100

Loss = Literal["squared_error", "log_loss"]


class Rows(NamedTuple):
    X: Any
    y: Any
    weights: Any = None


class Stop(NamedTuple):
    """A fit ends after `rounds`, or after `patience` rounds in which the held-out loss has not fallen."""

    rounds: int
    patience: int


class Staged(NamedTuple):
    """A fitted model, with its held-out loss after each round.

    Attributes
    ----------
    losses : `losses[i]` is the loss after i + 1 rounds. A squared error is not rooted.
    trees : the model's length after each round, if a round can add nothing
    pinned : parameters that the library chose by the number of rounds, which a shorter fit must be given
    """

    model: Any
    losses: Array
    trees: Sequence[int] = ()
    pinned: Mapping[str, Any] = {}


class Booster(Family):
    """A family of boosted models.

    A setting is *safe* if the first n rounds of a long fit that watches held-out rows are exactly the model
    that a plain fit of n rounds gives. Only the listed ones count as safe, and each has a test.

    Attributes
    ----------
    rounds : the parameter that counts the rounds
    safe_params, safe_fit_params : the safe arguments of the constructor and of `fit`
    class_weights : the parameters that weigh classes
    stops_by_eval_set : whether its own early stopping needs an `eval_set`, without which a fit fails
    """

    rounds: str
    stops_by_eval_set = True
    safe_params: str
    safe_fit_params: str
    class_weights: str

    def is_safe(self, given: Params) -> bool:
        safe = {alias for name in self.safe_params.split() for alias in self.aliases(name)}
        return all(name in safe or value is None for name, value in given.items())

    def own_stopping_off(self, given: Params) -> Params:
        """The settings under which a plain fit runs exactly the rounds that it is given."""
        raise NotImplementedError

    def loss(self, model: Any) -> Loss | None:
        """The model's loss, if it is one of those that scikit-learn has scorers for."""
        raise NotImplementedError

    def fit(self, model: Any, train: Rows, held_out: Rows, params: Params, stop: Stop) -> Staged:
        """Fit the model, with `params` for its `fit`, and record its own loss on the held-out rows."""
        raise NotImplementedError

    def truncated(self, staged: Staged, rounds: int) -> Any:
        """A model that predicts with the first rounds only. It is valid until the next call."""
        raise NotImplementedError

    def value(self, given: Params, name: str) -> Any:
        return given.get(self.name_in(given, name))

    def stop(self, given: Params) -> Stop:
        patience = math.ceil(PATIENCE / (self.value(given, "learning_rate") or 0.1))
        rounds = max(self.value(given, self.rounds) or 0, MAX_ROUNDS)
        return Stop(rounds, int(np.clip(patience, *PATIENCE_ROUNDS)))

    def weighs_classes(self, given: Params) -> bool:
        return any(self.value(given, name) not in (None, False) for name in self.class_weights.split())


def with_class_weights(held_out: Rows, weights: str | Mapping[Any, float] | None) -> Rows:
    """A model that favours a class is judged with the same favour, or its first round would be its best."""
    if not weights:
        return held_out
    from sklearn.utils.class_weight import compute_sample_weight

    labels = np.ravel(held_out.y)
    if isinstance(weights, str):
        factors = compute_sample_weight(weights, labels)
    else:
        factors = np.array([weights.get(label, 1.0) for label in labels], dtype=float)
    return held_out._replace(
        weights=factors * (1 if held_out.weights is None else np.ravel(held_out.weights))
    )
