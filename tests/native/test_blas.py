"""The limit on BLAS threads, which is shared by the whole process."""

import itertools

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastls._native._blas import one_blas_thread


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_limit_holds_until_its_last_user_leaves(order):
    with threadpool_limits(2, "blas"):
        before, users = blas_threads(), [one_blas_thread() for _ in order]
        for user in users:
            user.__enter__()
        limited = blas_threads()
        assert 1 in limited or not before
        for i in order:
            assert blas_threads() == limited
            users[i].__exit__(None, None, None)
        assert blas_threads() == before
