"""Tests of linear hypotheses."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls.linear.inference._covariance import Covariance

# Below this eigenvalue of the constraints' correlations, one of them says nothing that the others do not.
_DEPENDENT = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest:
    """An F test. Several targets give an array of statistics and of p values."""

    statistic: Any
    p: Any
    _n_constraints: int
    _dof: Any

    def __repr__(self) -> str:
        statistic, p, dof = (
            ", ".join(f"{value:.6g}" for value in np.ravel(each))
            for each in (self.statistic, self.p, self._dof)
        )
        return f"F = {statistic} on {self._n_constraints} and {dof} degrees of freedom, p = {p}"


def wald_test(
    hypothesis: str,
    names: dict[int, str],
    identified: NDArray[np.bool_],
    values: Doubles,
    covariances: list[Covariance],
    dof: Doubles,
) -> tuple[Doubles, Doubles, int]:
    """F and p by target, and the number of constraints. `values` are the intercept and the coefficients."""
    from scipy.special import fdtrc

    given, wanted = _constraints_of(hypothesis, list(names.values()), identified[list(names)])
    matrix = np.zeros((len(given), len(values)))
    matrix[:, list(names)] = given
    misses = matrix @ values - wanted[:, None]
    found = np.array([_statistic(matrix, *each) for each in zip(misses.T, covariances, strict=True)])
    return found, fdtrc(len(given), dof, found), len(given)


def _constraints_of(hypothesis: str, names: list[str], usable: NDArray[np.bool_]) -> tuple[Doubles, Doubles]:
    """R and q of R·parameters = q, for the parameters with these names."""
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    if not isinstance(hypothesis, str):
        raise TypeError(f"the hypothesis must be text, such as 'a = b, c = 0', not {hypothesis!r:.60}")
    text, aliases = _with_aliases(hypothesis, names)
    try:
        found = LinearConstraints.from_spec(text, aliases)
    except (FormulaicError, KeyError, RuntimeError, SyntaxError, ValueError) as error:
        what = f"has no coefficient {error}" if isinstance(error, KeyError) else "takes only linear equations"
        raise ValueError(
            f"{hypothesis!r:.100} cannot be tested: the fit {what}. Its names are {names!r:.300}"
        ) from None
    matrix, values = np.asarray(found.constraint_matrix, float), np.asarray(found.constraint_values, float)
    if not len(matrix) or (involved := matrix.any(axis=0) & ~usable).any():
        cause = f"{names[int(involved.argmax())]!r} is not identified" if len(matrix) else "it is empty"
        raise ValueError(f"{hypothesis!r:.100} cannot be tested: {cause}")
    return matrix, values


def _with_aliases(hypothesis: str, names: list[str]) -> tuple[str, list[str]]:
    """Names are data, and may hold any sign. So each becomes a plain one before the text is parsed."""
    alias = {name: f"parameter_{j}_" for j, name in enumerate(names)}
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    text = re.sub(
        rf"`({known})`|(?<![\w.])({known})(?![\w.])", lambda found: alias[found[1] or found[2]], hypothesis
    )
    return text, [f"parameter_{j}_" for j in range(len(names))]


def _statistic(matrix: Doubles, misses: Doubles, covariance: Covariance) -> float:
    """F, for constraints on the intercept and the coefficients that miss their values by `misses`."""
    between = covariance.between(matrix)
    with np.errstate(all="ignore"):
        deviations = np.sqrt(between.diagonal())
        correlations = between / deviations / deviations[:, None]
    if not np.isfinite(correlations).all() or np.linalg.eigvalsh(correlations)[0] < _DEPENDENT:
        raise ValueError(
            "the constraints have no positive definite covariance: one follows from the others, or there are "
            "too few clusters or rows for so many"
        )
    return float(misses / deviations @ np.linalg.solve(correlations, misses / deviations)) / len(misses)
