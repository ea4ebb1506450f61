"""Matrix factorization: Gibbs sampling

`MatrixFactorization(solver="gibbs")` has a lower error than SGD and than myfm, and intervals that hold.

myfm also sees who rated what, as features of each user and film, and its time includes its predictions.
"Answers" gives the test RMSE of fastls, then the peer's.
"""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from bench.harness import Figure, Race, race
from bench.ratings_data import Split, movielens_folds
from fastls import MatrixFactorization

PEERS = ["myfm"]


def _fit(data: Split, **settings: Any) -> MatrixFactorization:
    return MatrixFactorization(solver="gibbs", random_state=0, **settings).fit(data.X, data.y)


def _myfm(data: Split, n_sweeps: int) -> NDArray[Any]:
    """Its predictions. Blocks of relations are its fast way to take the features."""
    import myfm

    seen = scipy.sparse.csr_matrix(
        (np.ones(len(data.y)), tuple(data.X.T)), np.r_[data.X, data.X_test].max(0) + 1
    )
    sides = [
        scipy.sparse.hstack(
            [scipy.sparse.eye(side.shape[0]), side.multiply(np.asarray(side.sum(1)).clip(1) ** -0.5)], "csr"
        )
        for side in (seen, seen.T)
    ]
    train, test = ([myfm.RelationBlock(X[:, j], sides[j]) for j in range(2)] for X in (data.X, data.X_test))
    model = myfm.MyFMRegressor(rank=10)
    with contextlib.redirect_stderr(io.StringIO()):
        model.fit(None, data.y, X_rel=train, n_iter=n_sweeps, group_shapes=[*seen.shape, *seen.shape[::-1]])
    return np.clip(model.predict(None, test), 1, 5)


def gibbs(quick: bool) -> Iterator[Race | Figure]:
    data, case = movielens_folds()[0], "Gibbs sampling, MovieLens 100k, fold 1"
    mean, spread = _fit(data).predict(data.X_test, return_std=True)
    covered = float(np.mean(np.abs(data.y_test - mean) < 1.645 * spread))
    yield Figure(f"{case}: RMSE", data.rmse(mean), at_most=0.895)
    yield Figure(f"{case}: ratings within the 90% interval", covered, at_least=0.87, at_most=0.93)

    def agree(model: MatrixFactorization, predicted: Any) -> str:
        ours, theirs = data.rmse(model.predict(data.X_test)), data.rmse(predicted)
        if not ours <= theirs:
            raise AssertionError(f"our RMSE is {ours:.4f}, and the peer's {theirs:.4f}")
        return f"{ours:.4f}, {theirs:.4f}"

    peer = "myfm, rank 10, 100 sweeps"
    yield from race(
        case,
        partial(_fit, data),
        {peer: partial(_myfm, data, 10 if quick else 100)},
        agree=agree,
        targets={} if quick else {peer: 5.0},
        turns=1,
    )


PARTS = {"gibbs": gibbs}
