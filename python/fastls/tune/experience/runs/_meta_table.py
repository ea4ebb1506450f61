"""Meta-features as users give them: for one data set, or for all of an experience."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.runs._cells import Cells
from fastls.tune.experience.runs._frames import dataset_name, find_name, read_columns, read_datasets
from fastls.tune.strategies import PastRuns

Features = dict[str, float]


def one_dataset(features: Any, argument: str = "meta_features") -> Features:
    """Read a mapping, a pandas series, a frame of one row, or a sequence, whose names are "0", "1", …"""
    if hasattr(features, "columns"):
        if len(features) != 1:
            raise ValueError(f"{argument} must describe one data set, but has {len(features)} rows")
        columns = read_columns(features, argument)
        features = {name: values[0] for name, values in columns.items() if not isinstance(values[0], str)}
    if isinstance(features, str) or not np.iterable(features):
        raise TypeError(f"{argument} must be a dict or a sequence of numbers, not {type(features).__name__}")
    result = {}
    for name, value in features.items() if hasattr(features, "items") else enumerate(features):
        if name == "dataset":  # A row of the table of all data sets still carries its name.
            continue
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"{argument}: {name!r} must be a finite number, not {value!r}")
        result[str(name).strip()] = number
    return result


def each_dataset(table: Any, dataset: str) -> dict[str, Features]:
    """Read a mapping from data sets to their features, or a frame with one row for each data set."""
    if isinstance(table, Mapping) and dataset not in table:
        return {
            str(dataset_name(name)): one_dataset(features, f"meta_features of {name!r}")
            for name, features in table.items()
        }
    columns = read_columns(table, "meta_features")
    column = find_name(dataset, columns)
    if column is None and hasattr(table, "rename_axis") and type(table.index).__name__ != "RangeIndex":
        return each_dataset(table.rename_axis(dataset).reset_index(), dataset)
    if column is None:
        raise ValueError(f"meta_features has no column {dataset!r} to name the data sets: {list(columns)}")
    names, codes = read_datasets(columns.pop(column), column)
    return from_rows(names, codes, columns)


def from_rows(
    names: list[Any], codes: NDArray[np.intp], columns: Mapping[str, NDArray[Any]]
) -> dict[str, Features]:
    """The features of data set `names[c]`, on which all rows of code c must agree."""
    rows = np.flatnonzero(codes >= 0)
    firsts = rows[np.unique(codes[rows], return_index=True)[1]]
    found: dict[str, dict[str, Any]] = {str(name): {} for name in names}
    for column, values in columns.items():
        cells = Cells.from_array(values)
        if not cells.filled.any():
            continue
        for name, row in zip(names, firsts, strict=True):
            found[str(name)][column] = cells.value(row)
        expected = cells.numbers[firsts][codes[rows]]
        differing = rows[(cells.numbers[rows] != expected) & ~np.isnan(expected)]
        if len(differing):
            raise ValueError(
                f"meta_features: column {column!r} has two values for data set "
                f"{names[codes[differing[0]]]!r}; the second is in row {differing[0]}"
            )
    return {name: one_dataset(features, f"meta_features of {name!r}") for name, features in found.items()}


def renamed(features: Features, past: PastRuns | None) -> Features | None:
    """A data set's features under the experience's names: by position where either side has none."""
    if not (features and past and past.meta_features):
        return features or None
    known = list(past.meta_features)
    if any(list(names) == [str(i) for i in range(len(names))] for names in (features, known)):
        if len(features) != len(known):
            raise ValueError(
                f"meta_features has {len(features)} values, and the experience's have {len(known)}"
            )
        return dict(zip(known, features.values(), strict=True))
    return {find_name(name, known) or name: value for name, value in features.items()}
