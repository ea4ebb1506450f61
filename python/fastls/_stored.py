"""The format number that every pickled fastls object carries."""

from typing import Any

import numpy as np

FORMAT = 1
_KEY = "fastls_format"


class Stored:
    """Pickles as its attributes plus the format number. List it before any other base class.

    Attributes must be plain Python or NumPy values. A release that changes their meaning raises
    `FORMAT` and migrates older states in `__setstate__`.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), _KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        found = state.get(_KEY)
        if found != FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was stored in format {found!r}, and this fastls reads format "
                f"{FORMAT}: it is damaged, or it needs a newer fastls"
            )
        vars(self).update({name: value for name, value in state.items() if name != _KEY})
        self._check()

    def _check(self) -> None:
        """Raise `ValueError` if the arrays that were loaded do not belong together."""


def damaged(owner: object, cause: str) -> ValueError:
    return ValueError(f"this {type(owner).__name__} is damaged: {cause}")


def require_shapes(owner: object, shape: tuple[int, ...], /, **parts: Any) -> None:
    """Each of the parts must have this shape, or be None."""
    for name, part in parts.items():
        if part is not None and np.shape(part) != shape:
            raise damaged(owner, f"{name} has the shape {np.shape(part)}, where {shape} belongs")
