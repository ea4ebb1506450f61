"""The neuron whose output is a sign."""

from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, as_number, estimator_features
from fastls._inputs._scoring import ClassifierMixin
from fastls._inputs._targets import class_labels
from fastls._output._progress import Progress
from fastls._stored import require_shapes
from fastls.linear.descent._descent import Epochs, Neuron, perceptron_steps
from fastls.linear.descent._neuron import MOST_EPOCHS, NeuronEstimator
from fastls.linear.results._predict import fitted_values

# n_epochs="auto" stops after this many rows, and at least this many epochs, bring no fewer mistakes. A narrow
# margin takes many steps to find, and on a small table they cost nothing.
_PATIENT_ROWS, _PATIENT_EPOCHS = 100_000, 5


class Perceptron(ClassifierMixin, NeuronEstimator):
    """Rosenblatt's classifier: a neuron that learns only from the rows that it gets wrong.

    It trains on standardised columns, so X needs no scaling, and keeps the epoch with the fewest mistakes.
    With more than two classes there is a neuron for each, against the rest.

    Parameters
    ----------
    alpha : float, default 0.0
        The weight decay for each row, as in scikit-learn's perceptron with an L2 penalty.
    solver : {"sgd", "batch"}, default "sgd"
        A step for each row, or one for each epoch.
    learning_rate : float, default 1.0
        Without weight decay it only scales the coefficients.
    n_epochs : "auto" or int, default "auto"
        The most epochs; training ends at one with no mistake. "auto" also ends it when the mistakes stop
        falling, or after 1000 epochs.
    fit_intercept : bool, default True
    shuffle : bool, default True
        Whether "sgd" takes the rows in a new random order in each epoch.
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (1, features) for two classes, or (classes, features)
    intercept_ : ndarray of shape (1,) or (classes,)
    loss_curve_ : list of float
        The weighted share of misclassified rows after each epoch, averaged over the neurons.

    Examples
    --------
    >>> import fastls
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> fastls.Perceptron(random_state=0).fit(X, ["no", "no", "no", "yes"]).predict(X).tolist()
    ['no', 'no', 'no', 'yes']
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        solver: str = "sgd",
        learning_rate: float = 1.0,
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
        """Train from zero on X (rows × features) and a class label for each row."""
        return self._learn(X, y, None, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs `classes` if its y lacks some of them."""
        return self._learn(X, y, classes, sample_weight, partial=True)

    def decision_function(self, X: Any) -> Doubles:
        """Each neuron's output. With two classes there is one, which is positive for ``classes_[1]``."""
        x = estimator_features(self, X)
        self._check_neurons()
        scores = fitted_values(x, self.coef_.T, self.intercept_)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    # Overflow is how divergence shows, and it is reported as that.
    @np.errstate(over="ignore", invalid="ignore")
    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, *, partial: bool) -> Self:
        rate = as_number(self.learning_rate, "learning_rate", positive=True)
        training = self._training(X, sample_weight, partial=partial)
        if training.resume:
            self._check_neurons()
        known, codes = self._encode(class_labels(y, training.table), classes, resume=training.resume)
        neuron = Neuron(
            training.table,
            training.weights,
            training.scales,
            penalty=training.alpha,
            fit_intercept=training.fit_intercept,
            sign_output=True,
            rng=training.rng,
        )
        positives = range(1, 2) if len(known) == 2 else range(len(known))
        _native.core.require_memory(8.0 * len(positives) * neuron.size, "the coefficients")
        patience = training.n_epochs or max(_PATIENT_ROWS // neuron.n_rows, _PATIENT_EPOCHS)
        coef, intercept, curves = np.empty((len(positives), neuron.size - 1)), np.empty(len(positives)), []
        with Progress("Perceptron", None, "epoch") as progress:
            for i, positive in enumerate(positives):
                start = (
                    neuron.standardised(self.coef_[i], self.intercept_[i])
                    if training.resume
                    else np.zeros(neuron.size)
                )
                signs = np.where(codes == positive, 1.0, -1.0)
                epochs = perceptron_steps(neuron, signs, start, rate, stochastic=training.stochastic)
                best, curve = _best_epoch(
                    islice(epochs, training.n_epochs or MOST_EPOCHS), patience, progress
                )
                coef[i], intercept[i] = neuron.unstandardised(best)
                curves.append(curve)

        self.classes_: NDArray[Any] = known
        self.coef_: Doubles = coef
        self.intercept_: Doubles = intercept
        # A neuron that has finished stays at its best.
        longest = max(map(len, curves))
        padded = [curve + [min(curve)] * (longest - len(curve)) for curve in curves]
        self._remember(training, np.mean(padded, axis=0).tolist())
        return self

    def _check_neurons(self) -> None:
        classes = max(np.size(self.classes_), 2)
        neurons = 1 if classes == 2 else classes
        require_shapes(self, (classes,), classes_=self.classes_)
        require_shapes(self, (neurons, self.n_features_in_), coef_=self.coef_)
        require_shapes(self, (neurons,), intercept_=self.intercept_)

    def _encode(
        self, labels: NDArray[Any], classes: Any, *, resume: bool
    ) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """The classes, and each row's place among them."""
        present, codes = np.unique(labels, return_inverse=True)
        known = present if classes is None else np.unique(classes)
        if resume:
            if classes is not None and not np.array_equal(known, self.classes_):
                raise ValueError(f"classes must stay {self.classes_} as in the first call, not {known}")
            known = self.classes_
        if len(known) < 2:
            raise ValueError(
                "y has one class, and a classifier needs two: partial_fit takes the others as classes"
            )
        places = {label: place for place, label in enumerate(known.tolist())}
        found = np.array([places.get(label, -1) for label in present.tolist()])[codes]
        if found.min() < 0:
            row = found.argmin()
            raise ValueError(f"y has {labels.item(row)!r:.60} at row {row}, which is not in classes {known}")
        return known, found


def _best_epoch(epochs: Epochs, patience: int, progress: Progress) -> tuple[Doubles, list[float]]:
    """The best coefficients, once `patience` epochs have not beaten them, and all the losses."""
    curve: list[float] = []
    best_at = 0
    for at, (coef, loss) in enumerate(epochs):
        curve.append(loss)
        progress.advance()
        if at == 0 or loss < curve[best_at]:
            best, best_at = coef, at
        if at - best_at >= patience:
            break
    return best, curve
