"""The linear neuron."""

import functools
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastls._inputs import Doubles, as_number, estimator_features, unless_auto, without_ignored_cells
from fastls._inputs._scales import Scales
from fastls._inputs._scoring import RegressorMixin
from fastls._inputs._targets import single_target
from fastls._output._progress import Progress
from fastls._output._warnings import warn
from fastls.linear.descent import _descent
from fastls.linear.descent._descent import Neuron
from fastls.linear.descent._neuron import MOST_EPOCHS, NeuronEstimator
from fastls.linear.results._predict import fitted_values

# Stochastic steps have diverged when their errors are this many times those of a constant prediction.
_DIVERGED = 10


class Adaline(RegressorMixin, NeuronEstimator):
    """A linear neuron, trained by gradient descent on the ridge objective Σ w (y − b − xᵀβ)² + α‖β‖².

    The descent runs on standardised columns, so X needs no scaling. `alpha` and `coef_` are in X's own units.

    Parameters
    ----------
    alpha : float, default 0.0
        The weight decay, as in `Ridge`.
    solver : {"sgd", "batch"}, default "sgd"
        A step for each row, or one for each epoch.
    learning_rate : "auto" or float, default "auto"
        "auto" chooses the steps, and converges to the ridge solution. A number is a fixed step on the
        standardised columns: try 0.01 with "sgd" and 0.1 with "batch". Divergence raises a `ValueError`.
    n_epochs : "auto" or int, default "auto"
        "auto" runs until convergence. After 1000 epochs it raises `ValueError`, or with a fixed step warns.
        A number is cut short only where ``learning_rate="auto"`` has reached the solution.
    fit_intercept : bool, default True
    shuffle : bool, default True
        Whether "sgd" takes the rows in a new random order in each epoch.
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
    intercept_ : float
    loss_curve_ : list of float
        The objective over the total weight, for each epoch. Plain stochastic steps count each row's error as
        they meet it.

    Examples
    --------
    >>> import fastls
    >>> fastls.Adaline(alpha=2.0).fit([[-1], [0], [1]], [1, 3, 5]).coef_.round(6)
    array([1.])
    """

    _parts: ClassVar = {"_scales": Scales, "_target": Scales}

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        solver: str = "sgd",
        learning_rate: float | str = "auto",
        n_epochs: int | str = "auto",
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.solver = solver
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from zero on X (rows × features) and one target."""
        return self._learn(X, y, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. `alpha` is weighed against all the rows seen so far."""
        return self._learn(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Doubles:
        """The neuron's output for new rows, which must have the columns of the fit."""
        return fitted_values(estimator_features(self, X), self.coef_, self.intercept_)

    # Overflow is how divergence shows, and it is reported as that.
    @np.errstate(over="ignore", invalid="ignore")
    def _learn(self, X: Any, y: Any, sample_weight: Any, *, partial: bool) -> Self:
        given = unless_auto(self.learning_rate, "learning_rate", functools.partial(as_number, positive=True))
        auto, rate = given is None, given or 0.0
        training = self._training(X, sample_weight, partial=partial)
        table, scales, stop_early = training.table, training.scales, training.n_epochs is None
        targets = without_ignored_cells(single_target(y, table), training.weights)
        target = Scales(targets, training.weights, training.total_weight)
        if training.resume:
            target = self._target + target
        centre = float(target.mean[0]) if training.fit_intercept else 0.0
        centred = targets.to_numpy()[:, 0] - centre
        neuron = Neuron(
            table,
            training.weights,
            scales,
            penalty=training.alpha / scales.weight,
            fit_intercept=training.fit_intercept,
            # Unit variance conditions the problem best, but rare columns then make fixed steps diverge.
            per_nonzero=partial or not auto,
            rng=training.rng,
        )
        coef = (
            neuron.standardised(self.coef_, self.intercept_ - centre)
            if training.resume
            else np.zeros(neuron.size)
        )
        constant_loss = float(target.variance[0] + (target.mean[0] - centre) ** 2)
        ceiling = _DIVERGED * constant_loss * scales.n_rows / table.n_rows

        if auto and partial and training.stochastic:
            epochs = _descent.slowing_stochastic_steps(neuron, centred, coef, scales.n_rows - table.n_rows)
        elif auto:
            epochs = _descent.best_steps(neuron, centred, coef, stochastic=training.stochastic)
        elif training.stochastic:
            epochs = _descent.fixed_stochastic_steps(
                neuron, centred, coef, rate, ceiling=ceiling, stop_early=stop_early
            )
        else:
            epochs = _descent.fixed_batch_steps(neuron, centred, coef, rate, stop_early=stop_early)
        curve = []
        with Progress("Adaline", training.n_epochs, "epoch") as progress:
            for epoch in islice(epochs, training.n_epochs or MOST_EPOCHS):
                coef, loss = epoch
                curve.append(loss)
                progress.advance()
        # An epoch's loss is summed as it goes, so it can miss a divergence in the last steps.
        if not auto and training.stochastic and not neuron.batch(centred, coef)[1] <= ceiling:
            raise _descent.diverged(rate)
        if stop_early and len(curve) == MOST_EPOCHS and auto:
            raise ValueError(
                f"Adaline has not converged in {MOST_EPOCHS} epochs, as X has nearly dependent columns: "
                "give a larger alpha, or n_epochs to stop early, or use Ridge for the exact solution"
            )
        if stop_early and len(curve) == MOST_EPOCHS:
            message = (
                f"Adaline has not converged in {MOST_EPOCHS} epochs: raise n_epochs or change learning_rate"
            )
            warn(message, ConvergenceWarning)

        self.coef_: Doubles
        self.coef_, intercept = neuron.unstandardised(coef)
        self.intercept_: float = centre + intercept if training.fit_intercept else 0.0
        self._target: Scales = target
        self._remember(training, curve)
        return self
