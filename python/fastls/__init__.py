"""Fast least squares, matrix factorization, and tuning that learns from earlier runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastls import _moved
from fastls._native import config, set_num_threads
from fastls.linear._solve import lstsq, ridge
from fastls.linear.results._fit import Fit

if TYPE_CHECKING:
    from fastls.factorization import LeaveLastOut, MatrixFactorization, Recommender, ranking_scores
    from fastls.fmlp._regressor import FMLPRegressor
    from fastls.linear._estimators import LinearRegression, Ridge
    from fastls.linear._many import grouped, rolling
    from fastls.linear._moments import Moments
    from fastls.linear._ols import ols, table
    from fastls.linear._path import ridge_path
    from fastls.linear._ridge_cv import RidgeCV
    from fastls.linear._subsets import BestSubset
    from fastls.linear.descent._adaline import Adaline
    from fastls.linear.descent._perceptron import Perceptron
    from fastls.linear.penalised._cv import ElasticNetCV, LassoCV
    from fastls.linear.penalised._estimators import ElasticNet, Lasso
    from fastls.linear.penalised._path import elastic_net_path
    from fastls.linear.results._fits import Fits
    from fastls.tune.integrations._search import SMBOSearchCV

__version__ = "0.2.0"

__all__ = [
    "Adaline",
    "BestSubset",
    "ElasticNet",
    "ElasticNetCV",
    "FMLPRegressor",
    "Fit",
    "Fits",
    "Lasso",
    "LassoCV",
    "LeaveLastOut",
    "LinearRegression",
    "MatrixFactorization",
    "Moments",
    "Perceptron",
    "Recommender",
    "Ridge",
    "RidgeCV",
    "SMBOSearchCV",
    "config",
    "elastic_net_path",
    "grouped",
    "lstsq",
    "ols",
    "ranking_scores",
    "ridge",
    "ridge_path",
    "rolling",
    "set_num_threads",
    "table",
]

# Whatever needs more than NumPy loads on first use, from the module named here.
_LAZY: dict[str, str] = {
    "Adaline": "fastls.linear.descent._adaline",
    "FMLPRegressor": "fastls.fmlp._regressor",
    "Fits": "fastls.linear.results._fits",
    "Moments": "fastls.linear._moments",
    "grouped": "fastls.linear._many",
    "rolling": "fastls.linear._many",
    "Perceptron": "fastls.linear.descent._perceptron",
    "SMBOSearchCV": "fastls.tune.integrations._search",
    # Not public, but pickles name it.
    "Summary": "fastls.linear.results._summary",
    "LinearRegression": "fastls.linear._estimators",
    "Ridge": "fastls.linear._estimators",
    "MatrixFactorization": "fastls.factorization",
    "Recommender": "fastls.factorization",
    "LeaveLastOut": "fastls.factorization",
    "ranking_scores": "fastls.factorization",
    "RidgeCV": "fastls.linear._ridge_cv",
    "BestSubset": "fastls.linear._subsets",
    "ridge_path": "fastls.linear._path",
    "Lasso": "fastls.linear.penalised._estimators",
    "ElasticNet": "fastls.linear.penalised._estimators",
    "LassoCV": "fastls.linear.penalised._cv",
    "ElasticNetCV": "fastls.linear.penalised._cv",
    "elastic_net_path": "fastls.linear.penalised._path",
    "ols": "fastls.linear._ols",
    "table": "fastls.linear._ols",
}
_SUBPACKAGES = ("fmlp", "plot", "tune")

_moved.register()


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"fastls.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'fastls' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
