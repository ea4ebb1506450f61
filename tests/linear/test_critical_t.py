import mpmath
import pytest

from fastls.linear.inference._base import critical_t


@pytest.mark.parametrize("dof", [1, 2.5, 8, 30, 1e4, 1e8])
@pytest.mark.parametrize("level", [1e-6, 0.5, 0.95, 1 - 1e-6])
def test_intervals_hold_their_level_to_rounding(dof, level):
    with mpmath.workdps(40):
        square = mpmath.mpf(critical_t(dof, level)) ** 2
        held = mpmath.betainc(0.5, dof / 2, 0, square / (dof + square), regularized=True)
        assert abs(held - level) < 1e-12 * min(level, 1 - level)
