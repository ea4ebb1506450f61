"""The progress bar of long fits and searches."""

import sys
import time
from typing import Any, Self

DELAY_SECONDS = 2.0


def _watched() -> bool:
    """Whether a person sees standard error: in a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


class Progress:
    """A context manager whose bar appears once the work has taken two seconds, if anyone is watching."""

    def __init__(self, description: str, total: int | None, unit: str) -> None:
        self._options: dict[str, Any] = {"desc": description, "total": total, "unit": unit}
        self._due = time.monotonic() + DELAY_SECONDS if _watched() else float("inf")
        self._done = 0
        self._bar: Any = None

    def advance(self, steps: int = 1, note: str = "") -> None:
        """Count finished steps, and show `note` behind the bar."""
        self._done += steps
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(steps)
        elif time.monotonic() >= self._due:
            from tqdm import tqdm

            self._bar = tqdm(initial=self._done, postfix=note, leave=False, **self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
