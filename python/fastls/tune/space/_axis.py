"""One column of a table of configurations: the codes of its values, and their features.

The *code* of a number is the number. The other labels get codes above every allowed number, so one
float64 column can hold `[None, 3, 10]`. NaN stands for no value.
"""

from collections.abc import Sequence

import numpy as np

from fastls.tune.space._dimensions import (
    MAX_NUMBER,
    Array,
    Choice,
    Dimension,
    Label,
    Range,
    is_number,
    label_key,
)


class Axis:
    """How one hyperparameter is encoded: its column in a row of codes, shared by all alternatives.

    Attributes
    ----------
    dimensions : the `Float`, `Int` or `Choice` of each alternative that has the name
    labels : the values that are not numbers
    numeric : whether some values are numbers; `low`, `high` and `log` then describe them
    """

    def __init__(self, name: str, dimensions: Sequence[Dimension], *, optional: bool) -> None:
        self.name = name
        self.dimensions = tuple(dimensions)
        ranges = [d for d in dimensions if isinstance(d, Range)]
        choices = [label for d in dimensions if isinstance(d, Choice) for label in d.labels]
        keys = dict.fromkeys(label_key(label) for label in choices if not is_number(label))
        self.labels = tuple(label for _, label in keys)
        self._codes = {key: MAX_NUMBER * (2 + i) for i, key in enumerate(keys)}
        bounds = [bound for d in ranges for bound in (d.low, d.high)]
        numbers = np.unique(np.array([*filter(is_number, choices), *bounds], dtype=float))
        self.numeric = len(numbers) > 0
        self.low, self.high = (float(numbers[0]), float(numbers[-1])) if self.numeric else (0.0, 0.0)
        positive = numbers[numbers > 0]
        self.log = self.low >= 0 and (any(d.log for d in ranges) if ranges else _spaced_by_ratio(positive))
        # On a log scale, as in [0, 0.01, 0.1, 1], zero is placed at a tenth of the smallest positive value.
        self._floor = positive[0] / 10 if self.log and self.low == 0 else np.finfo(float).tiny
        self._optional = optional and self.numeric
        self.width = self.numeric + self._optional + len(self.labels)

    def code(self, label: Label) -> float:
        """The code of a label; NaN if this axis has no place for it. Numbers may be out of bounds."""
        if is_number(label):
            return float(label) if self.numeric else np.nan  # type: ignore[arg-type]
        return self._codes.get(label_key(label), np.nan)

    def position(self, codes: Array) -> Array:
        """Where numbers lie on the scale, from -1 at `low` to 1 at `high`; NaN for the other codes."""
        values = np.append(np.where(codes < MAX_NUMBER, codes, np.nan), [self.low, self.high])
        if self.log:
            values = np.log(np.maximum(values, self._floor))
        low, high = values[-2:]
        with np.errstate(over="ignore"):
            return np.asarray((values[:-2] - (low + high) / 2) / ((high - low) / 2 or abs(high) or 1.0))

    def features(self, codes: Array) -> list[Array]:
        """`width` columns: the scaled number (0 if absent), an indicator of its presence, one-hot labels."""
        columns = []
        if self.numeric:
            position = self.position(codes)
            present = ~np.isnan(position)
            columns.append(np.where(present, position, 0.0))
            if self._optional:
                columns.append(present.astype(float))
        return columns + [(codes == code).astype(float) for code in self._codes.values()]


def _spaced_by_ratio(numbers: Array) -> bool:
    """Whether sorted positive numbers are more evenly spread on a logarithmic scale."""
    if len(numbers) < 3:
        return False
    steps, ratios = np.diff(numbers / numbers[-1]), np.diff(np.log(numbers))
    return bool(ratios.std() * steps.mean() < steps.std() * ratios.mean())
