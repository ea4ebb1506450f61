import pytest

from fastls import MatrixFactorization
from reference.factorization import planted


@pytest.fixture(scope="session")
def ratings():
    """Training pairs and ratings, then test pairs and ratings. The noise has sd 0.3."""
    X, y = planted(5000)
    return X[:4000], y[:4000], X[4000:], y[4000:]


@pytest.fixture
def quick():
    """Makes a small model that needs no search."""

    def make(**options):
        settings = {"n_factors": 5, "alpha": 0.03, "learning_rate": 0.05, "n_epochs": 20, "random_state": 0}
        return MatrixFactorization(**settings | options)

    return make


@pytest.fixture
def model(quick, ratings):
    return quick().fit(*ratings[:2])
