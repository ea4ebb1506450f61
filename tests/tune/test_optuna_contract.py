"""Optuna's own tests of a sampler, which its older versions do not ship."""

import pytest

from fastls import tune

pytest_samplers = pytest.importorskip("optuna.testing.pytest_samplers")


class TestOptunasOwnCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: tune.OptunaSampler(seed=0)
