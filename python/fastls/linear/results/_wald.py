"""Tests of linear hypotheses, and estimates of functions of the parameters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls._inputs._arrays import real_array
from fastls._output._frames import make_frame
from fastls.linear.inference._base import Inference
from fastls.linear.inference._covariance import Covariance
from fastls.linear.inference._kinds import Classical
from fastls.linear.results._combinations import Unreadable, differences, evaluate, expressions_of

# Below this share of the largest singular value or eigenvalue, a constraint adds nothing to the others.
_DEPENDENT = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest:
    """An F test, or a chi-squared one if `_dof` is infinite. Several targets give arrays."""

    statistic: Any
    p: Any
    _n_constraints: int
    _dof: Any

    def __repr__(self) -> str:
        statistic, p, dof = (
            ", ".join(f"{value:.6g}" for value in np.ravel(each))
            for each in (self.statistic, self.p, self._dof)
        )
        p = "< 1e-300" if p == "0" else f"= {p}"
        if np.isinf(self._dof).all():
            return f"chi2 = {statistic} on {self._n_constraints} degrees of freedom, p {p}"
        return f"F = {statistic} on {self._n_constraints} and {dof} degrees of freedom, p {p}"


class Parameters(NamedTuple):
    """The intercept and then the coefficients. `values` and `identified` have a column for each target.

    shown: which of them a summary lists. targets: their names, or None if y had one dimension.
    """

    names: tuple[str, ...]
    values: Doubles
    shown: NDArray[np.bool_]
    identified: NDArray[np.bool_]
    inference: Inference
    targets: tuple[str, ...] | None

    def shown_names(self) -> list[str]:
        return [name for name, shown in zip(self.names, self.shown, strict=True) if shown]

    def widened(self, rows: Any) -> Doubles:
        """From a factor for each parameter that is shown, one for each of all. Those must be identified."""
        matrix = np.zeros((len(rows), len(self.names)))
        matrix[:, self.shown] = rows
        if not np.isfinite(matrix).all():
            raise Unreadable("it is not finite")
        if (involved := matrix.any(axis=0) & ~self.identified.all(axis=1)).any():
            raise Unreadable(f"{self.names[int(involved.argmax())]!r} is not identified")
        return matrix


@contextmanager
def _naming(asked: Any, verb: str, parameters: Parameters) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Unreadable as error:
        names = parameters.shown_names()
        raise ValueError(f"{asked!r:.100} cannot be {verb}: {error}. The names are {names!r:.300}") from None


def wald_test(hypothesis: Any, parameters: Parameters) -> WaldTest:
    if hypothesis is None:
        test = overall_test(parameters)
        if test is None:
            raise ValueError("this fit has no coefficient to test, besides its intercept")
    else:
        parameters.inference.covariances()
        with _naming(hypothesis, "tested", parameters):
            given, wanted = _constraints(hypothesis, parameters.shown_names())
            matrix = parameters.widened(given)
        test = _test(matrix, wanted, parameters)
    if np.isnan(test.statistic).any():
        raise ValueError(
            "the constraints have no positive definite covariance: one follows from the others, or there are "
            "too few clusters or rows for so many"
        )
    return test


def overall_test(parameters: Parameters) -> WaldTest | None:
    """That every coefficient but the intercept is zero. It is NaN if the errors cannot tell."""
    inference, values = parameters.inference, parameters.values
    tested = parameters.shown[1:] & inference.covariances()[0].basis[1:].any(axis=1)
    if values[1:][~tested].any():
        # The covariance is that of the fit without the dependent columns, not of the one of minimum norm.
        assert isinstance(inference, Classical)
        values = inference.solution_on(tested)
    rows = np.eye(len(values))[1:][tested]
    return _test(rows, np.zeros(len(rows)), parameters._replace(values=values)) if len(rows) else None


def _test(matrix: Doubles, wanted: Doubles, parameters: Parameters) -> WaldTest:
    from scipy.special import chdtrc, fdtrc

    misses, dof = matrix @ parameters.values - wanted[:, None], parameters.inference.test_dof()
    rank = len(matrix)
    pairs = zip(misses.T, parameters.inference.covariances(), strict=True)
    found = np.array([_chi_squared(matrix, *each) for each in pairs])
    statistic, p = (
        (found, chdtrc(rank, found))
        if np.isinf(dof).all()
        else (found / rank, fdtrc(rank, dof, found / rank))
    )
    if parameters.targets is None:
        return WaldTest(float(statistic[0]), float(p[0]), rank, float(np.ravel(dof)[0]))
    return WaldTest(statistic, p, rank, dof)


def _chi_squared(matrix: Doubles, misses: Doubles, covariance: Covariance) -> float:
    """For constraints that miss their values by `misses`. NaN if their covariance is singular.

    That is u M uᵀ. With u = U S Vᵀ only Vᵀ M V is inverted, so nearly dependent columns of X cost the
    digits of u, and not those of its square.
    """
    if len(matrix) > len(covariance.meat) or not (covariance.variances(matrix) > 0).all():
        return np.nan
    scale = np.sqrt(np.abs(covariance.meat.diagonal()))
    scale[scale == 0] = 1
    u, meat = covariance.coordinates(matrix) * scale, covariance.meat / scale / scale[:, None]
    lengths = np.linalg.norm(u, axis=1)
    left, singular, right = np.linalg.svd(u / lengths[:, None], full_matrices=False)
    variances, axes = np.linalg.eigh(right @ meat @ right.T)
    if singular[-1] <= _DEPENDENT * singular[0] or variances[0] <= _DEPENDENT * max(variances[-1], 1):
        return np.nan
    z = (misses / lengths) @ left / singular @ axes
    return float(z @ (z / variances))


def _constraints(hypothesis: Any, names: list[str]) -> tuple[Doubles, Doubles]:
    """R and q of R · parameters = q."""
    if isinstance(hypothesis, (list, tuple)) and hypothesis and all(isinstance(h, str) for h in hypothesis):
        hypothesis = ", ".join(hypothesis)
    if isinstance(hypothesis, str):
        trees = [each for tree in expressions_of(hypothesis, names) for each in differences(tree)]
        found = [evaluate(tree, np.zeros(len(names))) for tree in trees]
        if not all(each.linear and each.gradient is not None for each in found):
            raise Unreadable("it takes only linear equations in the coefficients")
        matrix, wanted = (
            np.array([each.gradient for each in found]),
            -np.array([each.value for each in found]),
        )
    else:
        pair = isinstance(hypothesis, tuple) and len(hypothesis) == 2 and np.ndim(hypothesis[0]) > 0
        matrix, wanted = (
            real_array(each, "hypothesis") for each in (hypothesis if pair else (hypothesis, 0))
        )
        matrix = np.atleast_2d(matrix)
        if matrix.shape[1:] != (len(names),) or not len(matrix) or wanted.size not in (1, len(matrix)):
            raise Unreadable(
                f"R must have {len(names)} columns, one for each name, and q a value for each row"
            )
        wanted = np.broadcast_to(wanted.ravel(), len(matrix))
    if not np.isfinite(wanted).all():
        raise Unreadable("it is not finite")
    return matrix, wanted


def estimates(combinations: Any, parameters: Parameters, level: float) -> Any:
    covariances, names = parameters.inference.covariances(), parameters.shown_names()
    listed = list(combinations) if isinstance(combinations, (list, tuple)) else [combinations]
    if not listed or not all(isinstance(each, (str, Mapping)) for each in listed):
        raise TypeError(
            "estimate takes text such as 'a + 2 * b', a dict from names to weights, or a list of those, not "
            f"{combinations!r:.60}"
        )
    values, variances = np.empty((2, len(listed), len(covariances)))
    for i, each in enumerate(listed):
        with _naming(each, "estimated", parameters):
            for target, covariance in enumerate(covariances):
                values[i, target], gradient = _estimate(
                    each, names, parameters.values[parameters.shown, target]
                )
                variances[i, target] = covariance.variances(parameters.widened([gradient]))[0]
    labels = [each if isinstance(each, str) else "weighted sum" for each in listed]
    return inference_frame(labels, "coef", values, variances, parameters, level)


def _estimate(
    combination: str | Mapping[str, Any], names: list[str], values: Doubles
) -> tuple[float, Doubles]:
    if isinstance(combination, str):
        tree, *more = expressions_of(combination, names)
        found = evaluate(tree, values)
        if more or found.gradient is None:
            raise Unreadable("it must be one function of the coefficients, and several go in a list")
        return found.value, found.gradient
    if unknown := [name for name in combination if name not in names]:
        raise Unreadable(f"the fit has no coefficient {unknown[0]!r}")
    weights = np.array([combination.get(name, 0) for name in names], np.float64)
    return float(weights @ values), weights


def inference_frame(
    labels: Sequence[str],
    title: str,
    values: Doubles,
    variances: Doubles,
    parameters: Parameters,
    level: float,
) -> Any:
    """Estimates under `title`, with their errors, tests and intervals. The arrays are labels × targets."""
    import pandas as pd

    stderr = np.sqrt(variances)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = values / stderr
    reach = parameters.inference.critical_value(level) * stderr
    columns = {title: values, "stderr": stderr, "t": t, "p": parameters.inference.p_values(t)}
    columns |= {"lower": values - reach, "upper": values + reach}
    targets = parameters.targets
    index = pd.Index(labels) if targets is None else pd.MultiIndex.from_product([targets, labels])
    return make_frame({name: each.T.ravel() for name, each in columns.items()}, index)
