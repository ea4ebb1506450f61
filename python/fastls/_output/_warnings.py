"""Warnings that point at the caller's own line."""

import inspect
import warnings

# scikit-learn wraps our methods, and joblib runs our folds.
_BETWEEN = ("fastls", "sklearn", "joblib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first frame of the caller's own code, however deep this call lies."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _BETWEEN:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
