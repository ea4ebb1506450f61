"""A test set of what each user did last."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator

from fastls._inputs import as_count
from fastls._inputs.keys._ratings import as_pairs
from fastls._stored import PublicName


class LeaveLastOut(PublicName, BaseCrossValidator):  # type: ignore[misc]
    """One split of (user, item) pairs, which tests on each user's last rows. Sort the rows by time first.

    Parameters
    ----------
    n : int, default 1
        Test rows for each user. A user with no more rows than that stays wholly in the training set.

    Examples
    --------
    >>> from fastls import LeaveLastOut
    >>> X = [("Ann", "Up"), ("Bo", "Up"), ("Ann", "Jaws"), ("Cy", "Cars"), ("Bo", "Alien"), ("Bo", "Cars")]
    >>> [(train, test)] = LeaveLastOut().split(X)
    >>> train.tolist(), test.tolist()
    ([0, 1, 3, 4], [2, 5])
    """

    def __init__(self, n: int = 1) -> None:
        self.n = n

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Always 1."""
        return 1

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield the row numbers of the training set and of the test set.

        Parameters
        ----------
        X : frame, array or list of shape (n_events, 2)
            User ids and item ids, oldest first.
        y, groups
            Ignored.
        """
        n, users = as_count(self.n, "n"), as_pairs(X).users.codes
        counts = np.bincount(users)
        ends = counts.cumsum()[counts > n]
        if len(ends) == 0:
            raise ValueError(f"no user has more than n={n} rows, so the test set would be empty")
        test = np.zeros(len(users), bool)
        test[users.argsort(kind="stable")[ends[:, None] - 1 - np.arange(n)]] = True
        yield np.flatnonzero(~test), np.flatnonzero(test)
