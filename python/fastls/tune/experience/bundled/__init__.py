"""The spaces and the experience that ship with fastls, and the estimators that they apply to.

The data files here are written by ``python -m bench.bundle.build`` and ``python -m bench.bundle.ensembles``.
"""

from fastls.tune.experience.bundled._families import Family, family_of
from fastls.tune.experience.bundled._loading import load
from fastls.tune.experience.bundled._recognition import boosting_to_stage, bundled_runs

__all__ = ["Family", "boosting_to_stage", "bundled_runs", "family_of", "load"]
