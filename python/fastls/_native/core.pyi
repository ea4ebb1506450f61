"""The compiled module. cpp/bindings/ has one file for each section."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

_Doubles: TypeAlias = NDArray[np.float64]
# An array, a list of columns, or the indptr, indices, data and width of a CSR matrix.
_Table: TypeAlias = NDArray[Any] | list[NDArray[Any]] | tuple[NDArray[Any], NDArray[Any], NDArray[Any], int]

# runtime

class NotFinite(ValueError): ...

def thread_limit() -> int: ...
def set_thread_limit(threads: int, /) -> None: ...
def require_memory(size: float, purpose: str, /) -> None: ...
def find_non_finite(table: _Table, /) -> tuple[int, int] | None: ...

# descent

# A table, its shifts and scales, fit_intercept, the weights, and whether the output is a sign.
_Neuron: TypeAlias = tuple[_Table, _Doubles, bool, _Doubles | None, bool]

def column_averages(x: _Table, weights: _Doubles | None, origin_row: int, /) -> _Doubles: ...
def batch_pass(neuron: _Neuron, y: _Doubles | None, coef: _Doubles, /) -> tuple[_Doubles, float]: ...
def stochastic_pass(
    neuron: _Neuron,
    y: _Doubles | None,
    coef: _Doubles,
    rate: float,
    slowing: float,
    seen: float,
    cut: bool,
    decay: _Doubles | None,
    drift: _Doubles | None,
    lump: int,
    shuffle: int | None,
    /,
) -> tuple[_Doubles, float]: ...

# sparse

# The columns and values of a CSR matrix in order, or None if a row has a column twice.
def sorted_rows(
    starts: NDArray[np.int32], columns: NDArray[np.int32], values: _Doubles, /
) -> tuple[NDArray[np.int32], _Doubles] | None: ...
def fit_if_iterating_is_quicker(
    x: _Table, y: _Table, weights: NDArray[Any] | None, alpha: float | _Doubles, fit_intercept: bool, /
) -> RowsFit | None: ...
def iterate_path(
    x: _Table, y: _Table, weights: NDArray[Any] | None, alphas: _Doubles, fit_intercept: bool, /
) -> tuple[_Doubles, _Doubles]: ...
def sparse_column_squares(
    x: _Table, y: _Table, weights: NDArray[Any] | None, fit_intercept: bool, /
) -> _Doubles: ...

# choosing

# What an inverse of the Gram matrix is for: see precision.hpp. "anything" is in double-double.
Use: TypeAlias = Literal["path", "predictions", "leverages", "anything"]

class DualRows:
    z: _Doubles
    t: _Doubles
    rows: NDArray[np.intp]
    roots: _Doubles
    def centres(self) -> tuple[_Doubles, _Doubles]: ...
    def unreflect(self, basis: _Doubles, /) -> _Doubles: ...

def dual_rows(
    x: _Table, y: _Table, weights: NDArray[Any] | None, fit_intercept: bool, /
) -> tuple[DualRows, Moments]: ...
def exact_dual_gram(rows: DualRows, /) -> Moments: ...
def inverse_root(moments: Moments, alpha: float, fit_intercept: bool, use: Use, /) -> _Doubles | None: ...
def loadings(moments: Moments, fit_intercept: bool, basis: _Doubles, /) -> _Doubles: ...
def judge_path(
    moments: Moments, fit_intercept: bool, coef: _Doubles, rss: _Doubles, /
) -> tuple[_Doubles, NDArray[np.bool_]]: ...
def solve_path(
    x: _Table,
    y: _Table,
    weights: NDArray[Any] | None,
    moments: Moments,
    alphas: list[Any],
    fit_intercept: bool,
    /,
) -> tuple[list[Solution], Moments | None]: ...
def held_out(
    x: _Table,
    y: _Table,
    weights: NDArray[Any] | None,
    shift: _Doubles,
    basis: _Doubles,
    filters: _Doubles,
    loadings: _Doubles,
    origin: _Doubles,
    left_out: tuple[float, _Doubles] | None,
    keep_errors: bool,
    /,
) -> tuple[_Doubles, list[int], _Doubles]: ...
def exact_errors(
    x: _Table,
    y: _Table,
    weights: NDArray[Any] | None,
    moments: Moments,
    alphas: _Doubles,
    fit_intercept: bool,
    left_out: bool,
    /,
) -> _Doubles: ...
def pivotal_errors(
    x: _Table,
    y: _Table,
    weights: NDArray[Any] | None,
    moments: Moments,
    alphas: _Doubles,
    fit_intercept: bool,
    basis: _Doubles,
    filters: _Doubles,
    loadings: _Doubles,
    least_slack: _Doubles,
    /,
) -> _Doubles: ...
def squares_on_moments(
    moments: Moments, coef: _Doubles, centre: _Doubles, rest: _Doubles, last_resort: bool, /
) -> _Doubles | None: ...
def best_subsets(
    moments: Moments, fit_intercept: bool, most: int, /
) -> tuple[NDArray[np.uint8], _Doubles]: ...

# penalised

class NetPath(TypedDict):
    """`coef` is fits × features × targets, and the other arrays are fits × targets."""

    coef: _Doubles
    intercept: _Doubles
    rss: _Doubles
    duality_gap: _Doubles
    steps: NDArray[np.intp]
    converged: bool

class Columns: ...

def columns_origin(columns: Columns, positive: bool, /) -> tuple[float, float, float, _Doubles]: ...
def columns_paths(
    problems: list[Columns],
    penalties: _Doubles,
    positive: bool,
    starts: list[_Doubles | None],
    only_scored: bool,
    /,
) -> list[NetPath]: ...
def copy_columns(x: _Table, y: _Table, weights: NDArray[Any] | None, fit_intercept: bool, /) -> Columns: ...
def net_origin(
    moments: Moments, fit_intercept: bool, positive: bool, /
) -> tuple[float, float, float, _Doubles]: ...

# None if the moments must be made exact first.
def net_path(
    moments: Moments, fit_intercept: bool, penalties: _Doubles, positive: bool, /
) -> NetPath | None: ...

# fmlp

# A table, its shifts and scales, and each row's indicator.
_Inputs: TypeAlias = tuple[_Table, _Doubles | None, NDArray[np.int64] | None]

def fmlp_forward(sizes: tuple[int, ...], n_factors: int, weights: _Doubles, x: _Table, /) -> _Doubles: ...
def fmlp_backward(
    sizes: tuple[int, ...], n_factors: int, weights: _Doubles, x: _Table, output_grad: NDArray[Any], /
) -> _Doubles: ...
def fmlp_train(
    sizes: tuple[int, ...],
    n_factors: int,
    weights: NDArray[np.float32],
    inputs: _Inputs,
    y: NDArray[np.float32],
    held_out: NDArray[np.uint8] | None,
    visits: NDArray[np.int64],
    first_rate: float,
    last_rate: float,
    /,
) -> None: ...
def fmlp_predict(
    sizes: tuple[int, ...],
    n_factors: int,
    weights: NDArray[np.float32],
    inputs: _Inputs,
    visits: NDArray[np.int64],
    /,
) -> NDArray[np.float32]: ...

# frames

def rows_of_codes(
    codes: NDArray[Any], n_codes: int, weights: NDArray[Any] | None, /
) -> NDArray[np.int64]: ...
def has_non_finite(table: _Table, rows: NDArray[np.intp], /) -> bool: ...
def mark_missing(table: _Table, missing: NDArray[np.uint8], /) -> tuple[int, int] | None: ...
def with_complement(moments: Moments, first: int, count: int, /) -> Moments: ...

# ids

def packed_text(
    objects: NDArray[Any], /
) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.uint8]] | None: ...
def encode_text(
    offsets: NDArray[np.int64], text: NDArray[np.uint8], missing: NDArray[np.uint8] | None, /
) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
def encode_integers(values: NDArray[Any], /) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...

# linear

class Coefficients(TypedDict):
    coef: _Doubles  # Features × targets.
    intercept: list[float]
    rss: list[float]

class Solution(Coefficients):
    rank: int | None
    doubtful: list[int]

class MomentsFit(Solution):
    moments: Moments | None  # If the fit changed them.

class RowsFit(Solution):
    method: str
    rows: int
    moments: Moments | None

class Statistics(TypedDict):
    rank: int
    effective_dof: float
    errors: _Doubles
    intercept_error: float
    root: _Doubles
    means: _Doubles
    weight: float

def is_wide(rows: int, features: int, /) -> bool: ...
def choose_method(x: _Table, unpenalised: bool, /) -> str: ...
def fit(
    x: _Table, y: _Table, weights: NDArray[Any] | None, alpha: float | _Doubles, fit_intercept: bool, /
) -> RowsFit: ...
def solve_moments(moments: Moments, alpha: float | _Doubles, fit_intercept: bool, /) -> MomentsFit: ...
def describe(moments: Moments, alpha: float, fit_intercept: bool, /) -> Statistics: ...
def predict(x: _Table, coef: _Doubles, intercept: _Doubles, /) -> _Doubles: ...
def multiply(x: _Table, right: _Doubles, /) -> _Doubles: ...

# moments

class Moments:
    """It never changes. Arrays over the columns are those of [x, 1, y], in the caller's units."""

    features: int
    targets: int
    rows: int
    exact: bool
    weight: float
    def state(self) -> dict[str, Any]: ...
    def centres(self, centred: bool, /) -> tuple[_Doubles, _Doubles]: ...
    def squares(self, centred: bool, /) -> _Doubles: ...
    def with_targets(self, count: int, /) -> Moments: ...
    def with_features(self, sources: NDArray[np.intp], /) -> Moments:
        """Feature j becomes the present feature sources[j], or zeros if that is negative."""

def load_moments(state: dict[str, Any], /) -> Moments: ...
def gather_moments(
    x: _Table, y: _Table | None, weights: NDArray[Any] | None, exact: bool | None, /
) -> Moments: ...
def gather_part(x: _Table, y: _Table, weights: NDArray[Any] | None, /) -> Moments: ...
def add_moments(a: Moments, b: Moments, /) -> Moments: ...
def subtract_rows(x: _Table, y: _Table, weights: NDArray[Any] | None, moments: Moments, /) -> Moments: ...
def survives_subtraction(part: Moments, whole: Moments, /) -> bool: ...
def reopen_moments(
    moments: Moments, coef: _Doubles, rss: _Doubles, alpha: float | _Doubles, fit_intercept: bool, /
) -> Moments | None: ...

# glm

# The distribution, the link, the power and the classes: see cpp/linear/glm/rows/family.hpp.
_Family: TypeAlias = tuple[str, str, float, int]
# The pairs (l1, l2) that are added to the total loss.
_Penalties: TypeAlias = Sequence[tuple[float, float]]
# It is told the number of new steps, a few times a second.
_Advance: TypeAlias = Callable[[int], None]
# The coefficients as fits x (features + 1) x classes; each fit's steps; and the slopes' last step, which has
# no rows unless a fit diverged.
GlmPath: TypeAlias = tuple[_Doubles, NDArray[np.intp], _Doubles]

class GlmOptimum(TypedDict):
    """See Optimum in cpp/linear/glm/fit.hpp."""

    separation: _Doubles
    reached: _Doubles
    response: _Doubles
    information: _Doubles
    deviance: float
    null_deviance: float
    log_likelihood: float
    theta: float
    steps: int

def glm_paths(
    x: _Table,
    jobs: Sequence[tuple[NDArray[Any], NDArray[Any] | None, _Family, bool, _Doubles, _Penalties]],
    advance: _Advance,
    /,
) -> list[GlmPath]:
    """A job has y, the weights, the family, fit_intercept, the means of y and the penalties."""

def glm_chunk(
    x: _Table,
    y: NDArray[Any],
    weights: NDArray[Any] | None,
    family: _Family,
    shift: _Doubles,
    coef: _Doubles,
    /,
) -> tuple[_Doubles, _Doubles, list[Moments]]:
    """The gradient, the totals and the Hessian, all of which can be added to those of other chunks."""

def glm_path_of_chunks(
    make_pass: Callable[[_Doubles], tuple[_Doubles, _Doubles, Sequence[Moments]]],
    rows: int,
    shift: _Doubles,
    problem: tuple[_Family, bool, _Doubles, _Penalties],
    advance: _Advance,
    /,
) -> GlmPath: ...
def glm_optimum(
    x: _Table,
    y: NDArray[Any],
    weights: NDArray[Any] | None,
    offsets: NDArray[Any] | None,
    factors: list[Factor],
    family: _Family,
    fit_intercept: bool,
    means: _Doubles,
    advance: _Advance,
    start: _Doubles,
    /,
) -> GlmOptimum: ...
def drop_separated_levels(
    y: NDArray[Any], family: _Family, factors: list[Factor], kept: NDArray[np.uint8], /
) -> int: ...

# robust

# Each row's code, and their number.
Codes: TypeAlias = tuple[NDArray[np.int32], int]
# The shift, the basis and the coefficients of sandwich.hpp.
# Codes and levels; and perhaps the columns of the slopes, and whether the levels have constants too.
Factor: TypeAlias = Codes | tuple[NDArray[np.int32], int, list[Any], bool]

class Removed(TypedDict):
    values: _Doubles  # Rows x columns, column-major.
    effects: list[_Doubles]  # For each factor, levels x parameters x columns.
    squares: _Doubles
    rounding: _Doubles

class Absorber:
    def __init__(self, factors: list[Factor], rows: int, /) -> None: ...
    # Returns each factor's level_squares and level_bases: see absorber.hpp.
    def set_weights(self, weights: _Doubles | None, /) -> list[tuple[_Doubles, _Doubles]]: ...
    def remove(
        self, tables: list[_Table], tolerance: float = ..., start: list[_Doubles] | None = None
    ) -> Removed: ...

def drop_singletons(factors: list[Factor], kept: NDArray[np.uint8]) -> int: ...
def connected_groups(
    first: Codes, second: Codes, weights: _Doubles | None, /
) -> tuple[int, NDArray[np.int32], NDArray[np.int32]]: ...
def fit_computed(
    x: _Table, y: _Table, weights: NDArray[Any] | None, rounding: list[float], fit_intercept: bool, /
) -> RowsFit: ...

# X, y, the weights, the shift, the coefficients, the sparse features and the basis: see sandwich.hpp.
Scores: TypeAlias = tuple[Any, ...]

def sparse_features(x: _Table, y: _Table, weights: NDArray[Any] | None, /) -> list[int]: ...
def independent_meat(
    scores: Scores, power: int, frequencies: _Doubles | None, absorbed: _Doubles | None, /
) -> _Doubles: ...
def serial_meat(scores: Scores, lags: int, /) -> _Doubles: ...
def jackknife_meat(scores: Scores, clusters: Codes, /) -> _Doubles: ...
def cluster_scores(scores: Scores, clusters: list[Codes], /) -> list[_Doubles]: ...
def meat_of_sums(sums: _Doubles, times: NDArray[np.int64] | None, lags: int, /) -> _Doubles: ...

# many

# X, y, the weights, alpha, fit_intercept, missing and min_rows.
ManyJob: TypeAlias = tuple[_Table, _Table, NDArray[Any] | None, float, bool, str, int]

# Each array but "doubtful" is a Stack's, after a first axis over the sets of targets that share their rows.
def fit_groups(job: ManyJob, codes: NDArray[np.int32], groups: int, /) -> dict[str, NDArray[Any]]: ...
def fit_windows(
    job: ManyJob,
    rows: int,
    times: NDArray[np.int64] | None,
    span: int,
    halflife: float,
    halflife_is_span: bool,
    codes: NDArray[np.int32] | None,
    groups: int,
    /,
) -> dict[str, NDArray[Any]]: ...
def predict_rows(
    x: _Table, coef: _Doubles, intercept: _Doubles, fits: NDArray[np.int64], allow_missing: bool, /
) -> _Doubles: ...

# factorization

_Floats: TypeAlias = NDArray[np.float32]
_Codes: TypeAlias = NDArray[np.int32]
_Offsets: TypeAlias = NDArray[np.int64]

class RatingBlocks: ...

def sort_ratings(
    users: _Codes,
    n_users: int,
    items: _Codes,
    n_items: int,
    values: NDArray[Any],
    centre: float,
    scale: float,
    held_out_share: float,
    seed: int,
    /,
) -> RatingBlocks: ...
def rating_counts(blocks: RatingBlocks, axis: int, part: int, /) -> _Offsets: ...
def fit_biases(
    blocks: RatingBlocks,
    axis: int,
    part: int,
    counts: _Offsets,
    other_biases: _Floats,
    other_dof: float,
    penalty: float,
    /,
) -> tuple[_Floats, float, float, float]: ...
def list_ratings(blocks: RatingBlocks, axis: int, part: int, /) -> tuple[_Offsets, _Codes, _Floats]: ...
def sgd_epoch(
    blocks: RatingBlocks,
    part: int,
    user_factors: _Floats,
    user_biases: _Floats,
    item_factors: _Floats,
    item_biases: _Floats,
    user_decay: _Floats,
    item_decay: _Floats,
    rate: float,
    bias_rate: float,
    alpha: float,
    seed: int,
    /,
) -> float: ...
def squared_error(
    blocks: RatingBlocks,
    part: int,
    user_factors: _Floats,
    user_biases: _Floats,
    item_factors: _Floats,
    item_biases: _Floats,
    /,
) -> float: ...
def ridge_rows(
    starts: _Offsets,
    ends: _Offsets,
    others: _Codes,
    values: _Floats,
    fixed_factors: _Floats,
    fixed_biases: _Floats,
    alpha: float,
    least_penalty: float,
    bias_penalty: float,
    /,
) -> tuple[_Floats, _Floats]: ...
def sample_rows(
    starts: _Offsets,
    ends: _Offsets,
    others: _Codes,
    values: _Floats,
    fixed_factors: _Floats,
    fixed_biases: _Floats,
    prior_means: _Floats,
    precisions: _Doubles,
    own_weights: _Floats,
    fixed_weights: _Floats,
    seed: int,
    /,
) -> tuple[_Floats, _Floats, _Doubles]: ...
def sample_effects(
    starts: _Offsets,
    ends: _Offsets,
    rows: _Codes,
    scales: _Floats,
    row_precisions: _Doubles,
    effect_precisions: _Doubles,
    seed: int,
    effects: _Floats,
    deviations: _Floats,
    /,
) -> None: ...
def score_pairs(
    user_factors: _Floats,
    user_biases: _Floats,
    item_factors: _Floats,
    item_biases: _Floats,
    users: _Codes,
    items: _Codes,
    /,
) -> _Doubles: ...
def top_n(
    queries: _Floats,
    starts: _Offsets,
    ends: _Offsets,
    excluded: _Codes,
    item_factors: _Floats,
    item_biases: _Floats | None,
    candidates: _Codes,
    n: int,
    /,
) -> tuple[_Codes, _Doubles]: ...
def top_n_given(
    values: _Floats,
    transposed: bool,
    scales: _Floats,
    biases: _Floats,
    starts: _Offsets,
    ends: _Offsets,
    excluded: _Codes,
    candidates: _Codes,
    n: int,
    /,
) -> tuple[_Codes, _Doubles]: ...
def top_entries(bounds: _Offsets, scores: _Doubles, n: int, /) -> _Offsets: ...
def decay_events(
    starts: _Offsets,
    ends: _Offsets,
    items: _Codes,
    events: NDArray[Any],
    halflife: float,
    in_baskets: bool,
    of_strengths: bool,
    size_power: float,
    /,
) -> tuple[tuple[_Offsets, _Codes, _Floats], _Doubles]: ...
def find_successors(
    starts: _Offsets, ends: _Offsets, items: _Codes, events: NDArray[Any], n_items: int, /
) -> tuple[_Offsets, _Codes, _Floats]: ...
def spectral_norm(
    starts: _Offsets,
    ends: _Offsets,
    others: _Codes,
    values: _Floats,
    column_starts: _Offsets,
    column_ends: _Offsets,
    column_others: _Codes,
    column_values: _Floats,
    /,
) -> float: ...
def combine_rows(
    starts: _Offsets, ends: _Offsets, others: _Codes, values: _Floats, weights: NDArray[Any], width: int, /
) -> NDArray[Any]: ...
def multiply_matrices(left: NDArray[Any], right: NDArray[Any], /) -> NDArray[Any]: ...
def list_events(
    users: _Codes, n_users: int, items: _Codes, n_items: int, strengths: NDArray[Any], /
) -> tuple[_Offsets, _Codes, _Floats]: ...
def transpose_lists(
    starts: _Offsets, ends: _Offsets, others: _Codes, values: _Floats, n_others: int, /
) -> tuple[_Offsets, _Codes, _Floats]: ...
def multiply_lists(
    starts: _Offsets,
    ends: _Offsets,
    others: _Codes,
    values: _Floats,
    right_starts: _Offsets,
    right_ends: _Offsets,
    right_others: _Codes,
    right_values: _Floats,
    width: int,
    upper: bool,
    in_double: bool,
    /,
) -> NDArray[Any]: ...
def multiply_dense(
    starts: _Offsets, ends: _Offsets, others: _Codes, values: _Floats, right: NDArray[Any], /
) -> NDArray[Any]: ...
def quadratic_forms(
    starts: _Offsets, ends: _Offsets, others: _Codes, values: _Floats, matrix: NDArray[Any], /
) -> _Doubles: ...
def invert_step(matrix: NDArray[Any], first: int, /) -> int: ...
def factor_gram(factors: _Floats, /) -> _Doubles: ...
def implicit_rows(
    starts: _Offsets,
    ends: _Offsets,
    others: _Codes,
    values: _Floats,
    fixed: _Floats,
    gram: _Doubles,
    alpha: float,
    confidence: float,
    steps: int,
    solved: _Floats,
    /,
) -> None: ...
