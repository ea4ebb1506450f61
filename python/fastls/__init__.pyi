# The one list of the top-level names. Type checkers read it, and so does the lazy import in __init__.py.

from . import fmlp as fmlp
from . import plot as plot
from . import tune as tune
from ._native import config as config
from ._native import set_num_threads as set_num_threads
from .factorization import LeaveLastOut as LeaveLastOut
from .factorization import MatrixFactorization as MatrixFactorization
from .factorization import Recommender as Recommender
from .factorization import SplitByTime as SplitByTime
from .factorization import ranking_scores as ranking_scores
from .fmlp._regressor import FMLPRegressor as FMLPRegressor
from .linear._estimators import LinearRegression as LinearRegression
from .linear._estimators import Ridge as Ridge
from .linear._lstsq import lstsq as lstsq
from .linear._lstsq import ridge as ridge
from .linear._many import grouped as grouped
from .linear._many import rolling as rolling
from .linear._moments import Moments as Moments
from .linear._ols import ols as ols
from .linear._table import table as table
from .linear.descent._adaline import Adaline as Adaline
from .linear.descent._perceptron import Perceptron as Perceptron
from .linear.glm._glm import glm as glm
from .linear.glm._logistic import LogisticRegression as LogisticRegression
from .linear.glm._logistic_cv import LogisticRegressionCV as LogisticRegressionCV
from .linear.glm._regressors import GammaRegressor as GammaRegressor
from .linear.glm._regressors import PoissonRegressor as PoissonRegressor
from .linear.glm._regressors import TweedieRegressor as TweedieRegressor
from .linear.penalised._cv import ElasticNetCV as ElasticNetCV
from .linear.penalised._cv import LassoCV as LassoCV
from .linear.penalised._estimators import ElasticNet as ElasticNet
from .linear.penalised._estimators import Lasso as Lasso
from .linear.penalised._path import elastic_net_path as elastic_net_path
from .linear.results._fit import Fit as Fit
from .linear.results._fits import Fits as Fits
from .linear.selection._path import ridge_path as ridge_path
from .linear.selection._ridge_cv import RidgeCV as RidgeCV
from .linear.selection._subsets import BestSubset as BestSubset
from .tune.integrations.search._search import SMBOSearchCV as SMBOSearchCV

__version__: str

def _new(name: str) -> object: ...
