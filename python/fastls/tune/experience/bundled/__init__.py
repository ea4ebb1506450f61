"""The experience that ships with fastls, and the part of it that applies to an estimator and a space.

The data files here are written by ``python -m bench.bundle.build`` and ``python -m bench.bundle.ensembles``.
"""

from fastls.tune.experience.bundled._ensembles import log_cost
from fastls.tune.experience.bundled._loading import load
from fastls.tune.experience.bundled._recognition import bundled_runs, options_to_race

__all__ = ["bundled_runs", "load", "log_cost", "options_to_race"]
