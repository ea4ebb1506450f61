"""The classes of a classifier's target, and their weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from fastls._inputs import Doubles, as_number
from fastls._inputs.keys._ids import encode


def encode_classes(
    y: Any, *, allow_missing: NDArray[np.bool_] | None = None
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The sorted classes, and each row's position among them. `allow_missing` marks rows that need none."""
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    if len(getattr(y, "shape", ())) != 1:
        given, y = y, column_or_1d(y, warn=True)
        # NumPy makes text of a NaN or a number that stands beside text in a list.
        if y.dtype.kind == "U" and not all(isinstance(each, str) for each in np.array(given, object).flat):
            y = np.array(given, object).ravel()
    labels, codes = encode(y, "y")
    if codes.min(initial=0) < 0:
        rows = np.flatnonzero(codes < 0 if allow_missing is None else (codes < 0) & ~allow_missing)
        if len(rows):
            raise ValueError(f"y contains a missing value (NaN, null or masked) at row {rows[0]}")
    classes = sorted_classes(labels)
    if not np.array_equal(classes, labels):
        codes = np.searchsorted(classes, labels).astype(np.int32).take(codes)
    return classes, codes if allow_missing is None else np.maximum(codes, 0)


def sorted_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels in order, if they can be classes."""
    if labels.dtype == object and not any(isinstance(label, str) for label in labels):
        labels = np.array(labels.tolist())
    try:
        classes = np.unique(labels)
    except TypeError:
        raise ValueError(
            f"y mixes labels that have no order, such as {labels[:4].tolist()}: give them one type"
        ) from None
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y contains infinity, which is no class")
    if classes.dtype.kind not in "biuU" and (kind := type_of_target(classes[:20])) not in (
        "binary",
        "multiclass",
    ):
        raise ValueError(f"Unknown label type: {kind}. y must hold classes; fastls.glm fits shares")
    if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
        raise ValueError("Unknown label type: continuous. y must hold classes; fastls.glm fits shares")
    return classes


def class_factors(class_weight: Any, classes: NDArray[Any], totals: Doubles) -> Doubles | None:
    """What the weights of each class's rows are multiplied by. `totals` are the sums of those weights."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors: Doubles = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        return factors
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict by class, not {class_weight!r:.60}"
        )
    labels = classes.tolist()
    # A fold may lack a class that the dict names, but then it has no class that the dict lacks.
    if (unknown := set(class_weight) - set(labels)) and (
        lacking := [k for k in labels if k not in class_weight]
    ):
        raise ValueError(
            f"class_weight names {sorted(unknown, key=str)!r:.60}, which y does not have, and not its "
            f"classes {lacking!r:.60}"
        )
    return np.array([as_number(class_weight.get(k, 1.0), f"class_weight[{k!r}]") for k in labels])


def reweighted(
    weights: NDArray[Any] | None, codes: NDArray[Any], factors: Doubles | None
) -> NDArray[Any] | None:
    if factors is None:
        return weights
    return factors.take(codes) if weights is None else factors.take(codes) * weights
