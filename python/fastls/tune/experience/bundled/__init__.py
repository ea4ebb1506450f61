"""The experience that ships with fastls, and the estimators that it applies to.

The data files in this folder are written by ``python -m bench.bundle.build``.
"""

from fastls.tune.experience.bundled._loading import load
from fastls.tune.experience.bundled._recognition import recognise

__all__ = ["load", "recognise"]
