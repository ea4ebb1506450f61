"""Digests by which a stored search is recognised. They are the same in every process."""

import inspect
from collections.abc import Mapping, Set
from functools import partial
from typing import Any, NamedTuple

import joblib
import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fastls.tune.space._dimensions import Choice, label_of

# With any of these changed, it is another search. The budget and the number of jobs may change.
_ARGUMENTS = "estimator", "space", "param_grid", "param_distributions", "name", "model"
_CALL_ARGUMENTS = "strategy", "random_state", "scoring", "error_score", "return_train_score", "prune"


class Identity(NamedTuple):
    """The digests that identify a stored search.

    Attributes
    ----------
    call : equal for two fits if one can resume the other
    origin : the same for a search and all its clones
    is_clone : whether this search is one of the clones
    seed : stands for folds that were drawn at random
    """

    call: str
    origin: str
    is_clone: bool
    seed: int

    @classmethod
    def of(cls, search: Any, cloned_from: str | None, cv: Any, splits: Any, *data: Any) -> "Identity":
        folds, arguments = digest(splits), [getattr(search, name) for name in _ARGUMENTS + _CALL_ARGUMENTS]
        call = digest([arguments, repr(cv) if is_unseeded(cv) else folds, *data])
        return cls(call, cloned_from or origin_of(search), cloned_from is not None, int(folds[:8], 16))


def origin_of(search: Any) -> str:
    return digest([getattr(search, name) for name in _ARGUMENTS])


def is_unseeded(cv: Any) -> bool:
    """Whether the splitter draws other folds each time."""
    return getattr(cv, "shuffle", True) and getattr(cv, "random_state", 0) is None


def digest(value: Any) -> str:
    return str(joblib.hash(_content(value)))


def _content(value: Any) -> Any:
    """The value as lists, text and arrays, to hash. Its pickle may vary, and a lambda has none."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value) if value.dtype != object else _content(value.tolist())
    if sparse.issparse(value):
        rows = value.tocsr()
        return [rows.shape, rows.indptr, rows.indices, rows.data]
    table: Any = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return [[str(column.name), _column(column)] for column in table.iter_columns()]
    if isinstance(table, nw.Series):
        return _column(table)
    if hasattr(value, "__array__") and not inspect.isclass(value):
        return _content(np.asarray(value))
    if hasattr(value, "get_params") and not inspect.isclass(value):
        return [type(value).__qualname__, _content(value.get_params(deep=False))]
    if isinstance(value, Choice):
        return [repr(value), _content(value.values)]
    if isinstance(value, Mapping):
        return sorted(([str(key), _content(each)] for key, each in value.items()), key=lambda pair: pair[0])
    if isinstance(value, Set):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return [each if isinstance(each, str | float) else _content(each) for each in value]
    if isinstance(value, partial):
        return _content([value.func, value.args, value.keywords])
    if inspect.isfunction(value):
        return [value.__qualname__, _content(value.__code__)]
    if inspect.iscode(value):
        return _content([value.co_code, value.co_names, value.co_consts])
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen distribution of scipy
        return _content([value.dist.name, value.args, value.kwds])
    return label_of(value)


def _column(column: Any) -> Any:
    """Text is hashed as one string, which is many times faster than cell by cell."""
    values = column.to_numpy()
    return [str(column.dtype), "\0".join(map(str, values)) if values.dtype == object else _content(values)]
