"""The results of many linear fits with the same columns."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Header, Table, as_count
from fastls._inputs._features import fitted_table
from fastls._inputs._header import header_of
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls._stored import State, Stored, damaged, require_shapes
from fastls.linear.data._sample import Layout
from fastls.linear.inference._base import StandardErrors, r_squared
from fastls.linear.inference._stacks import PathStack, SeparateStack
from fastls.linear.inference._stored import inference_of_format_1, inference_of_format_2, load_inference
from fastls.linear.results._fit import Fit
from fastls.linear.results._fit_keys import FitKeys, fits_of_groups, fits_of_windows
from fastls.linear.results._fits_frame import fits_frame
from fastls.linear.results._predict import fitted_values, values_by_row

# The attributes whose first axis runs over the fits.
_STACKED = ("coef", "intercept", "rss", "n_rows", "alphas", "_index", "_times")
_CACHED = ("groups", "_errors")


class Fits(Stored):
    """Many fitted linear models, as `grouped`, `rolling` and the paths return them.

    It has the fields of `Fit`, with a first axis that runs over the fits, and ``fits[i]`` is a `Fit`.
    A fit that lacks rows is NaN throughout, and has rank 0.

    Attributes
    ----------
    coef : ndarray of shape (fits, features) or (fits, features, targets)
    intercept, rss : ndarray of shape (fits,) or (fits, targets)
    n_rows : ndarray of shape (fits,)
        With ``missing="drop_each"`` this, `rank` and `effective_dof` have the shape of `rss`.
    alphas : ndarray of shape (fits,), or None
        Each fit's penalty, from `ridge_path` or `elastic_net_path`.
    feature_names : tuple of str, or None

    Examples
    --------
    >>> import fastls
    >>> fits = fastls.grouped([1, 1, 2, 2], [5, 2, 10, 4], ["b", "a", "b", "a"])
    >>> len(fits), fits[1].coef
    (2, array([5.]))
    """

    _format = 3
    _parts: ClassVar = {"_header": Header}

    def __init__(
        self,
        coef: Doubles,
        intercept: Doubles,
        inference: PathStack | SeparateStack,
        layout: Layout,
        *,
        keys: FitKeys | None = None,
        index: Any = None,
        times: NDArray[np.int64] | None = None,
        allow_missing: bool = False,
    ) -> None:
        # index, times: those of the windows' last rows. allow_missing: whether incomplete rows were dropped.
        flat, self.feature_names, self._target_names, self._header, _ = layout
        self.coef: Doubles = coef[..., 0] if flat else coef
        self.intercept: Doubles = intercept[:, 0] if flat else intercept
        self.rss: Doubles = inference.rss[:, 0] if flat else inference.rss
        self.n_rows: NDArray[np.int64] = inference.n_rows
        self.alphas: Doubles | None = inference.alphas
        self._inference = inference
        self._keys = keys
        self._index = index
        self._times = times
        self._allow_missing = allow_missing

    @cached_property
    def groups(self) -> NDArray[Any] | None:
        """Each fit's key, if the fits have one. Several key columns give a tuple."""
        return self._keys.labels() if self._keys else None

    @property
    def r2(self) -> Doubles:
        """Each fit's R², about the mean of y if it can fit a constant. NaN if y leaves nothing to explain."""
        return r_squared(self._inference.rss, self._inference.total_squares()).reshape(self.rss.shape)

    @property
    def rank(self) -> NDArray[np.int64] | None:
        """Each fit's rank, leaving the intercept out. None if iterative fits could not tell."""
        return self._inference.rank()

    @property
    def effective_dof(self) -> Doubles | None:
        """The trace of each hat matrix, leaving the intercept out. None if iterative fits could not tell."""
        return self._inference.effective_dof()

    @property
    def stderr(self) -> Doubles:
        """The standard errors of `coef`, as in `Fit.stderr`."""
        return self._errors.coef.reshape(self.coef.shape)

    @property
    def intercept_stderr(self) -> Doubles:
        """The standard errors of `intercept`. Zero if none was fitted."""
        return self._errors.intercept.reshape(self.rss.shape)

    def predict(self, X: Any) -> Doubles:
        """Every fit's values for every row of X, of shape (fits, rows) or (fits, rows, targets)."""
        x = self._features(X)
        # A fit that lacks rows is NaN throughout. Any other NaN is damage, which the kernel refuses.
        absent = np.isnan(self.intercept) & np.isnan(self.coef).all(axis=1)
        coef = np.where(absent, 0, np.moveaxis(self.coef, 1, 0)).reshape(x.n_columns, absent.size)
        intercept = np.where(absent, 0, self.intercept).ravel()
        values = fitted_values(x, coef, intercept).reshape(x.n_rows, *absent.shape)
        values[:, absent] = np.nan
        return np.moveaxis(values, 0, 1)

    def predict_rows(self, X: Any, *, groups: Any = None, lag: int = 0) -> Doubles:
        """Each row's value by the fit of its own group or window, of shape (rows,) or (rows, targets).

        Parameters
        ----------
        X : array or frame of shape (rows, features)
            After `rolling`, a row for each window. If the fits dropped incomplete rows, such a row is NaN.
        groups : array, series or frame, optional
            Each row's key, which the fits of `grouped` need. A key without a fit gives NaN and a warning.
        lag : int, default 0
            Take the fit so many before: of the same entity after `rolling`, and in the order of the last
            key column after `grouped`. Rows that share a time, in `times` or in X's index of dates, are one
            step. With 1 a row's fit has seen only earlier times. A row with no such fit is NaN.

        Examples
        --------
        >>> import fastls
        >>> fits = fastls.rolling([0, 1, 2, 3], [0, 1, 4, 9], 2, fit_intercept=True)
        >>> fits.predict_rows([0, 1, 2, 3], lag=1)
        array([nan, nan,  2.,  7.])
        """
        if self.alphas is not None:
            raise ValueError("every fit of a path belongs to all rows: use predict")
        x, lag, keys = self._features(X), as_count(lag, "lag", minimum=0), self._keys
        check_order(x.index, index_of(groups), "groups")
        _native.core.require_memory(40.0 * x.n_rows, "the prediction")
        if keys and keys.codes is None:
            fits = fits_of_groups(keys, groups, x.n_rows, lag)
        else:
            fits = fits_of_windows(keys, self._times, len(self), groups, x.n_rows, lag)
        return values_by_row(x, self.coef, self.intercept, fits, self._allow_missing)

    def to_frame(self, backend: Any = None) -> Any:
        """A frame with a row for each fit and target. After `rolling` on pandas input, it has X's index.

        Its columns are ``group`` (or the key columns of a frame) or ``alpha`` if the fits have one,
        ``target`` if y had two dimensions, the coefficients under their features' names, ``intercept``,
        their standard errors as ``<name>_stderr``, and ``rank``, ``effective_dof``, ``n_rows`` and ``rss``.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default pandas.
        """
        return fits_frame(self, self._target_names, self._keys, self._index, backend)

    def __len__(self) -> int:
        return len(self.coef)

    def __iter__(self) -> Iterator[Fit]:
        return map(self._fit, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Fit | Self:
        if isinstance(index, slice):
            part = object.__new__(type(self))
            vars(part).update({name: value for name, value in vars(self).items() if name not in _CACHED})
            for name in _STACKED:
                setattr(part, name, None if getattr(self, name) is None else getattr(self, name)[index])
            part._keys = self._keys and self._keys.sliced(index)
            part._inference = self._inference.sliced(index)
            return part
        if isinstance(index, bool) or not hasattr(index, "__index__") or np.ndim(index):
            hint = "" if self._keys is None else ": dict(zip(fits.groups, fits)) finds a fit by its key"
            raise TypeError(f"fits are indexed by position or by a slice, not by {index!r:.60}{hint}")
        if not -len(self) <= index < len(self):
            raise IndexError(f"there are {len(self)} fits, so none has the position {index}")
        return self._fit(operator.index(index))

    @property
    def _n_targets(self) -> int:
        return 1 if self.rss.ndim == 1 else int(self.rss.shape[1])

    def _features(self, X: Any) -> Table:
        return fitted_table(X, header_of(self.coef.shape[1], self.feature_names, self._header), "each fit")

    @cached_property
    def _errors(self) -> StandardErrors:
        return self._inference.standard_errors()

    def _fit(self, i: int) -> Fit:
        coef, intercept = (
            self.coef[i].reshape(-1, self._n_targets).copy(),
            np.ravel(self.intercept[i]).tolist(),
        )
        layout = Layout(self.rss.ndim == 1, self.feature_names, self._target_names, self._header)
        return Fit(coef, intercept, self._inference.at(i), layout)

    def _check(self) -> None:
        if self.coef.ndim not in (2, 3):
            raise damaged(self, f"coef has the shape {self.coef.shape}")
        n, p, *targets = self.coef.shape
        for part in (self.coef, self.intercept, self.rss, self.n_rows):
            if part.dtype.kind not in "biuf":
                raise damaged(self, f"an array holds {part.dtype}, where real numbers belong")
        require_shapes(self, (n, *targets), intercept=self.intercept, rss=self.rss)
        require_shapes(self, (n, *targets)[: max(self.n_rows.ndim, 1)], n_rows=self.n_rows)
        require_shapes(self, (n,), alphas=self.alphas, index=self._index, times=self._times)
        if keys := self._keys:
            count = n if keys.codes is None else len(keys.columns[0])
            require_shapes(self, (n,), codes=keys.codes)
            for column in keys.columns:
                require_shapes(self, (count,), groups=column)
            if keys.codes is not None and not ((keys.codes >= 0) & (keys.codes < count)).all():
                raise damaged(self, "a window belongs to no group")
        self._inference.check(self, n, p, self._n_targets)

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        if found < 2:
            groups = state.pop("groups")
            state |= {"_header": None, "_index": None, "_gaps": True}
            state["_keys"] = None if groups is None else {"columns": (groups,), "names": None, "codes": None}
            shared = inference_of_format_1(state.pop("_method"), state.pop("_moments"))
            shared |= {"alpha": 0.0, "fit_intercept": state["_fit_intercept"]}
            state["_shared"] = None if state["_known"] else shared
        if found < 3:
            shared, known = state.pop("_shared"), state.pop("_known")
            options = {"alpha": state.pop("_alpha") or 0.0, "fit_intercept": state.pop("_fit_intercept")}
            state["_allow_missing"], state["_times"] = state.pop("_gaps"), None
            if shared:
                n_rows, rss = int(state["n_rows"].max(initial=0)), state["rss"].sum(axis=0) * np.nan
                state["_inference"] = {"shared": inference_of_format_2(shared, n_rows, rss)}
            else:
                state["_inference"] = options | {"statistics": known | {"n_rows": state["n_rows"]}}
        return state

    def __getstate__(self) -> State:
        state = {name: value for name, value in super().__getstate__().items() if name not in _CACHED}
        return state | {"_inference": self._inference.state(), "_keys": self._keys and self._keys._asdict()}

    def _load(self, state: State) -> State:
        stored, coef, rss = state["_inference"], state["coef"], state["rss"]
        coef, rss = (coef[..., None], rss[:, None]) if rss.ndim == 1 else (coef, rss)
        inference: PathStack | SeparateStack
        if "shared" in stored:
            inference = PathStack(load_inference(self, stored["shared"]), state["alphas"], coef, rss)
        else:
            inference = SeparateStack(**stored, rss=rss)
        return state | {"_inference": inference, "_keys": state["_keys"] and FitKeys(**state["_keys"])}

    def __repr__(self) -> str:
        targets = "" if self.rss.ndim == 1 else f", targets={self._n_targets}"
        with np.printoptions(threshold=40, precision=6):
            coef = np.array2string(self.coef, separator=", ", prefix="     coef=")
        return f"Fits(fits={len(self)}, features={self.coef.shape[1]}{targets},\n     coef={coef})"
