"""The one place where arrays, frames and ids become checked NumPy views."""

from fastls._inputs._arrays import Doubles
from fastls._inputs._features import check_features, estimator_features, estimator_table, remember_features
from fastls._inputs._header import Header
from fastls._inputs._levels import with_reference_levels, with_seen_levels
from fastls._inputs._parts import without_ignored_cells
from fastls._inputs._rows import as_alpha, as_targets, as_weights
from fastls._inputs._scalars import as_choice, as_count, as_flag, as_number, as_seed, unless_auto
from fastls._inputs._table import Table, as_table, check_finite, is_dask, is_sparse, naming_bad_cells

__all__ = [
    "Doubles",
    "Header",
    "Table",
    "as_alpha",
    "as_choice",
    "as_count",
    "as_flag",
    "as_number",
    "as_seed",
    "as_table",
    "as_targets",
    "as_weights",
    "check_features",
    "check_finite",
    "estimator_features",
    "estimator_table",
    "is_dask",
    "is_sparse",
    "naming_bad_cells",
    "remember_features",
    "unless_auto",
    "with_reference_levels",
    "with_seen_levels",
    "without_ignored_cells",
]
