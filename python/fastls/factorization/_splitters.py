"""Test sets of what came last: for each user, or for all."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator

from fastls._inputs import as_count
from fastls._inputs.keys._ratings import as_pairs
from fastls._stored import PublicName
from fastls.factorization.ranking._timeline import as_event_times, as_period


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


class SplitByTime(PublicName, BaseCrossValidator):  # type: ignore[misc]
    """Splits that each test on one of the last periods, and train on all that came before it.

    Parameters
    ----------
    horizon : span or number
        The length of a period, such as "14D", or a number if the times are numbers. The last period ends at
        the last time, and a period does not include its start.
    n_splits : int, default 1
        The number of periods. The earliest comes first.

    Examples
    --------
    >>> import numpy as np
    >>> from fastls import SplitByTime
    >>> X = [("Ann", "Up"), ("Bo", "Up"), ("Ann", "Jaws"), ("Bo", "Cars")]
    >>> times = np.array(["2024-03-01", "2024-03-20", "2024-03-25", "2024-03-02"], "datetime64[D]")
    >>> [(train, test)] = SplitByTime("14D").split(X, times=times)
    >>> train.tolist(), test.tolist()
    ([0, 3], [1, 2])
    """

    # With metadata routing, a search passes these on unasked.
    __metadata_request__split: ClassVar = {"times": True}

    def __init__(self, horizon: Any, n_splits: int = 1) -> None:
        self.horizon = horizon
        self.n_splits = n_splits

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None, *, times: Any = None) -> int:
        """The number of periods."""
        return as_count(self.n_splits, "n_splits")

    def split(
        self, X: Any, y: Any = None, groups: Any = None, *, times: Any = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield the row numbers of each training set and test set.

        Parameters
        ----------
        X : frame, array or list with a row for each event
        y, groups
            Ignored.
        times : array-like of shape (n_events,)
            Dates or numbers, in any order.
        """
        if times is None:
            raise ValueError(
                "SplitByTime needs each row's time: call split(X, times=...). A search passes them on from "
                "fit(X, times=...) after sklearn.set_config(enable_metadata_routing=True)"
            )
        values, kind = as_event_times(times, X.shape[0] if hasattr(X, "shape") else len(X), X)
        length, n_splits = as_period(self.horizon, "horizon", kind), self.get_n_splits()
        last = values.max(initial=-np.inf)
        for back in range(n_splits, 0, -1):
            train = values <= last - back * length
            test = ~train & (values <= last - (back - 1) * length)
            if not (train.any() and test.any()):
                raise ValueError(
                    f"no row lies {'in' if train.any() else 'before'} period {n_splits - back + 1} of "
                    f"{n_splits}: change horizon={self.horizon!r} or n_splits"
                )
            yield np.flatnonzero(train), np.flatnonzero(test)
