"""The result of one linear fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from fastls._inputs import Doubles, Header, as_choice
from fastls._inputs._header import header_of
from fastls._inputs._parts import blocks_of, take_rows
from fastls._stored import State, Stored, damaged, from_state, require_shapes
from fastls.linear.data._sample import Layout
from fastls.linear.effects._effects import Effects
from fastls.linear.inference._base import Inference
from fastls.linear.inference._instruments import InstrumentTests
from fastls.linear.inference._kinds import Classical, classical_inference
from fastls.linear.inference._likelihood import Likelihood
from fastls.linear.inference._stored import fit_inference_of_format_1, inference_of_format_2, load_inference
from fastls.linear.results._inferred import Inferred, as_level
from fastls.linear.results._new_rows import NewRows, new_rows
from fastls.linear.results._predict import fitted_values, not_estimable
from fastls.linear.results._summary import Summary, summarise
from fastls.linear.solving._solution import Solution

if TYPE_CHECKING:
    from fastls.linear.formula._data import Data
    from fastls.linear.formula._design import Design

_NOT_A_TUPLE = "a Fit is not a tuple as in numpy.linalg.lstsq: use its .coef, .rss and .rank"


class Fit(Stored, Inferred):
    """A fitted linear model, as `lstsq`, `ridge` and `ols` return it. It holds no reference to X or y.

    Attributes
    ----------
    coef : ndarray of shape (features,) or (features, targets)
    intercept : float or ndarray of shape (targets,)
        Zero if none was fitted. With absorbed effects it is their mean level.
    rss : float or ndarray of shape (targets,)
        The weighted sum of squared residuals, without the penalty.
    n_rows : int
        The rows of positive weight.
    feature_names : tuple of str, or None
        The columns' names, if X was a frame. A categorical column gives names such as ``carrier[UA]``.

    Examples
    --------
    >>> import fastls
    >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
    >>> fit.coef, fit.rank, fit.stderr.round(4)
    (array([0.9]), 1, array([0.2121]))
    """

    _format = 3
    _parts: ClassVar = {"_header": Header, "_effects": Effects, "_instruments": InstrumentTests}
    _instruments: InstrumentTests | None = None

    def __init__(
        self,
        coef: Doubles,
        intercept: list[float],
        inference: Inference,
        layout: Layout,
        effects: Effects | None = None,
        design: Design | None = None,
        notes: Sequence[str] = (),
        instruments: InstrumentTests | None = None,
    ) -> None:
        flat, self.feature_names, self._target_names, self._header, dropped = layout
        self.coef: Doubles = coef[:, 0] if flat else coef
        self.intercept: Any = intercept[0] if flat else np.array(intercept)
        self.rss: Any = float(inference.rss[0]) if flat else np.array(inference.rss)
        self.n_rows = inference.n_rows
        self._inference = inference
        self._effects = effects
        self._design = design
        self._instruments = instruments
        self._notes = (
            (*notes, f"{dropped:,} row(s) with a missing value dropped.") if dropped else tuple(notes)
        )

    @property
    def rank(self) -> Any:
        """The rank of X, leaving the intercept out. None for a lasso, a non-negative or an iterative fit."""
        return self._inference.rank()

    @property
    def effective_dof(self) -> Any:
        """The trace of the hat matrix, leaving the intercept out: the rank, less what the penalty takes.

        It is an array if each target has its own alpha, and None if an iterative fit could not tell.
        For a lasso or non-negative least squares it counts each target's coefficients that are not zero.
        """
        alpha, rank = self._inference.alpha, self._inference.known_rank
        if np.ndim(alpha) == 0 and alpha == 0 and isinstance(rank, int):
            return float(rank)
        dof = self._inference.effective_dof()
        return None if dof is None else dof.copy() if self._inference.dof_by_target() else float(dof[0])

    @property
    def stderr(self) -> Doubles:
        """The standard errors of `coef`; for ridge, the posterior standard deviations.

        NaN marks a coefficient that the data cannot identify, and all of them if no degree of freedom is
        left to estimate the noise. A lasso, a non-negative, dual or iterative fit raises `ValueError`.
        """
        return self._inference.standard_errors().coef.reshape(self.coef.shape)

    @property
    def intercept_stderr(self) -> Any:
        """The standard error of `intercept`, as for `stderr`. Zero if none was fitted."""
        errors = self._inference.standard_errors().intercept
        return self._by_target(errors if self._inference.fit_intercept else np.zeros_like(errors))

    @property
    def cov(self) -> Doubles:
        """The covariance of the parameters, in the order of the summary. Several targets add a last axis."""
        _, _, shown, known, *_ = self._parameters()
        rows = np.eye(len(shown))[shown]
        found = np.stack([each.between(rows) for each in self._inference.covariances()], axis=-1)
        found = np.where(known[shown, None] & known[shown], found, np.nan)
        return found[..., 0] if self.coef.ndim == 1 else found

    @property
    def r2(self) -> Any:
        """The share of y's squares that the model explains, absorbed effects included, as in the summary."""
        return self._by_target(self._inference.r2())

    @property
    def fixed_effects(self) -> dict[str, dict[Any, Any]]:
        """For each absorbed factor, the effect of each level. Their weighted mean over the rows is zero.

        With several factors, only their sum is unique in each group of levels that rows connect.
        """
        return self._effects.by_level(self.coef.ndim == 1) if self._effects else {}

    @property
    def first_stages(self) -> dict[str, Fit]:
        """For each instrumented column, its fit to the controls and the instruments. Empty without any."""
        return dict(self._instruments.first_stages) if self._instruments else {}

    @property
    def instrument_strength(self) -> float | None:
        """Kleibergen and Paap's F under the fit's errors, or Cragg and Donald's under classical ones."""
        return self._instruments.strength if self._instruments else None

    def predict(self, X: Any, *, absorb: Any = None, kind: str = "mean") -> Doubles:
        """The fitted values for new rows, which must have the columns of the fit.

        After `ols`, X is a frame with the formula's columns, and an incomplete row gets NaN. After
        `lstsq` with absorbed effects, `absorb` has the new rows' keys. A row whose effects
        have no estimate gets NaN: one with an unseen level, or with two levels that no rows connect.
        After `glm`, X also holds any offset and exposure, and ``kind="link"`` gives the linear predictor.
        """
        link = as_choice(kind, "kind", ("mean", "link")) == "link"
        linear = self._fitted(self._new_rows(X, absorb))
        return linear if link else self._inference.inverse_link(linear)[0]

    def residuals(self, X: Any, y: Any = None, *, absorb: Any = None) -> Doubles:
        """y less `predict`. After `ols`, the frame holds y too."""
        rows = self._new_rows(X, absorb)
        targets = rows.targets(y, self._design)
        if targets.shape[1] != np.size(self.rss):
            raise ValueError(f"y has {targets.shape[1]} target(s), but the fit has {np.size(self.rss)}")
        return (
            targets.reshape(len(targets), *self.coef.shape[1:])
            - self._inference.inverse_link(self._fitted(rows))[0]
        )

    def interval(
        self, X: Any, *, level: float = 0.95, kind: str = "prediction", absorb: Any = None
    ) -> tuple[Doubles, Doubles]:
        """Each row's lower and upper bound: of a new y of weight 1 or, with ``kind="mean"``, of its mean.

        Examples
        --------
        >>> import fastls
        >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
        >>> lower, upper = fit.interval([1.5], kind="mean")
        >>> lower.round(2), upper.round(2)
        (array([0.48]), array([2.52]))
        """
        level, new = as_level(level), as_choice(kind, "kind", ("prediction", "mean")) == "prediction"
        if self._effects and not self._effects.errors:
            raise ValueError(
                "intervals with absorbed effects need least squares with one factor, no slopes, and "
                "classical or HC errors: otherwise fit the effects as categorical columns"
            )
        rows, inference = self._new_rows(X, absorb), self._inference
        scale, covariances = inference.scale(), inference.covariances()
        variances = np.empty((rows.x.n_rows, len(scale)))
        fitted = self._fitted(rows)
        levels = self._effects.levels(rows.factors)[0] if self._effects else None
        levels = levels if levels is None or rows.complete is None else levels[rows.complete]
        for block in blocks_of(np.arange(rows.x.n_rows), rows.x.n_columns + 1):
            x, own = take_rows(rows.x, block).to_numpy(), 0.0
            if self._effects and levels is not None:
                x, own = self._effects.about_levels(x, levels[block])
            terms = np.c_[np.ones(len(block)), x]
            variances[block] = own + np.transpose([each.variances(terms) for each in covariances])
        variances = rows.spread(variances)
        lower, upper = inference.interval(fitted.reshape(variances.shape), variances, level, new)
        return lower.reshape(fitted.shape), upper.reshape(fitted.shape)

    def summary(self, level: float = 0.95) -> Summary:
        """The coefficients with their standard errors, t and p values and intervals of this level, and R².

        It prints as a table, in a terminal or a notebook. A dual or iterative fit raises `ValueError`. A
        lasso or a non-negative fit has no standard errors, and lists the coefficients that are not zero.

        Returns
        -------
        summary
            ``names``, ``coef``, ``stderr``, ``t``, ``p``, ``lower``, ``upper`` and ``identified`` have an
            entry for the intercept, if there is one, and then for each feature. ``r2``, ``adjusted_r2``,
            ``residual_sd`` and ``residual_dof`` are numbers, and so is ``within_r2`` with absorbed effects.
            Several targets add a last axis to all but ``names``. ``to_frame()`` gives a pandas frame.

        Examples
        --------
        >>> import fastls
        >>> fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True).summary()
        Least squares of y on 4 rows, 2 residual degrees of freedom
        R2 0.9, adjusted 0.85, residual sd 0.474342
                   coef   stderr      t       p        2.5%    97.5%
        intercept  0.15  0.39686  0.378   0.742    -1.55756  1.85756
        x0          0.9  0.21213  4.243  0.0513  -0.0127305  1.81273
        """
        self._require_rows()
        level = as_level(level)
        errors, notes = self._inference.errors_name(), list(self._notes)
        if self._design or self._effects or errors not in ("classical", "posterior", "none"):
            notes.insert(0, f"Standard errors: {errors}.")
        notes += self._instruments.notes(level) if self._instruments else []
        notes += self._overall_notes() if self._design else []
        names, flat = self._names(), self.coef.ndim == 1
        return summarise(self._values(), self._inference, names, self._target_names, flat, level, notes)

    def _new_rows(self, X: Any, absorb: Any) -> NewRows:
        rows = new_rows(
            X,
            absorb,
            self._design,
            self._effects,
            header_of(len(self.coef), self.feature_names, self._header),
            bool(np.any(self._inference.alpha)),
        )
        self._require_rows()
        return rows

    def _fitted(self, rows: NewRows) -> Doubles:
        values, inference = fitted_values(rows.x, self.coef, self.intercept), self._inference
        plain = self._design and not (self._effects or self._instruments)
        if plain and isinstance(inference, Classical) and inference.rank() < len(self.coef):
            values[not_estimable(rows.x, inference)] = np.nan
        values = rows.spread(values)
        if self._effects:
            values += self._effects.total(rows.factors, rows.extras.get("slopes")).reshape(values.shape)
        if isinstance(self._inference, Likelihood):
            values += rows.offsets(self._inference.separating)
        return values

    def _linear_predictor(self, data: Any) -> tuple[Data | None, Doubles]:
        rows = self._new_rows(data, None)
        return rows.data, self._fitted(rows)

    def _require_rows(self) -> None:
        if np.any(self._inference.known_rank == 0) and np.isnan(self.intercept).any():
            raise ValueError(f"this fit has too few rows ({self.n_rows}), so it has no coefficients")

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        if found < 2:
            state |= {"_header": None, "_effects": None, "_design": None, "_notes": ()}
            state["_inference"] = fit_inference_of_format_1(state)
        if found < 3:
            old = state["_inference"], state["n_rows"], state["rss"], state["_effects"]
            state["_inference"] = inference_of_format_2(*old)
            if state["_design"]:
                from fastls.linear.formula._upgrade import design_of_format_2

                state |= {"_design": design_of_format_2(state["_design"], state["_header"]), "_header": None}
        return state

    def __getstate__(self) -> State:
        design = self._design and self._design.__getstate__()
        return super().__getstate__() | {"_inference": self._inference.state(), "_design": design}

    def _load(self, state: State) -> State:
        if isinstance(state["_design"], dict):
            # Not one of `_parts`, so that a fit without a formula does not wait for these imports.
            from fastls.linear.formula._design import Design

            state["_design"] = from_state(Design, state["_design"])
        return state | {"_inference": load_inference(self, state["_inference"])}

    def _check(self) -> None:
        if self.coef.ndim not in (1, 2):
            raise damaged(self, f"coef has the shape {self.coef.shape}")
        require_shapes(self, self.coef.shape[1:], intercept=self.intercept, rss=self.rss)
        self._inference.check(self, len(self.coef), np.size(self.rss))
        require_shapes(self, (np.size(self.rss),), effects=self._effects and self._effects.squares)

    def __iter__(self) -> NoReturn:
        raise TypeError(_NOT_A_TUPLE)

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError(_NOT_A_TUPLE)

    def __repr__(self) -> str:
        with np.printoptions(threshold=12, precision=6):
            coef, intercept = (
                np.array2string(np.asarray(v), separator=", ") for v in (self.coef, self.intercept)
            )
        return f"Fit(coef={coef}, intercept={intercept}, n_rows={self.n_rows})"


def classical_fit(solution: Solution) -> Fit:
    return Fit(solution.coef, solution.intercept, classical_inference(solution), solution.layout)


class Parts(NamedTuple):
    inference: Inference
    layout: Layout
    effects: Effects | None
    design: Design | None


def parts_of(fit: Fit) -> Parts:
    """What the rest of fastls may read of a fit, beyond its public attributes."""
    layout = Layout(fit.coef.ndim == 1, fit.feature_names, fit._target_names, fit._header)
    return Parts(fit._inference, layout, fit._effects, fit._design)
