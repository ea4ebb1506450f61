"""The lasso or the elastic net for many alphas at once."""

from typing import Any

from fastls.linear.data._prepare import prepare
from fastls.linear.inference._stacks import PathStack
from fastls.linear.penalised._grid import Grid, as_l1_ratio
from fastls.linear.penalised._problem import net_problem
from fastls.linear.results._fits import Fits


def elastic_net_path(
    X: Any,
    y: Any,
    alphas: Any = None,
    *,
    l1_ratio: float = 1.0,
    eps: float = 1e-3,
    positive: bool = False,
    fit_intercept: bool = False,
    sample_weight: Any = None,
) -> Fits:
    """`ElasticNet`, and by default the lasso, for each of many alphas. Each fit is exact.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight
        As for `ridge`.
    alphas : int or array of shape (fits,), default 100
        The penalties, in any order. A count asks for a logarithmic grid, which falls from the least alpha
        that keeps no feature to `eps` times that.
    l1_ratio : float, default 1.0
    eps : float, default 1e-3
    positive : bool, default False

    Returns
    -------
    Fits
        One for each alpha, in the order given.

    Examples
    --------
    >>> import fastls
    >>> path = fastls.elastic_net_path([[1, 0], [0, 1]], [4, 2], 3, eps=0.25)
    >>> path.alphas, path.coef.tolist()
    (array([2. , 1. , 0.5]), [[0.0, 0.0], [2.0, 0.0], [3.0, 1.0]])
    """
    l1_ratio = as_l1_ratio(l1_ratio)
    grid = Grid.checked(alphas, eps, [l1_ratio])
    problem = net_problem(prepare(X, y, sample_weight), grid.stand_in(), l1_ratio, fit_intercept, positive)
    alphas = grid.alphas(problem, l1_ratio)
    found = problem.path(alphas[:, None], l1_ratio)
    inference = PathStack(problem.inference(0.0, l1_ratio, found), alphas, found["coef"], found["rss"])
    return Fits(found["coef"], found["intercept"], inference, problem.layout)
