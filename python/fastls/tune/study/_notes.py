"""A trial's notes: a dict of JSON values that has each change stored."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

Change = Callable[[], object]


class Notes(dict[str, Any]):
    """A dict that passes each change to `save`, which applies and stores it.

    A change inside a nested value cannot be seen, and is stored with the trial's result.
    """

    def __init__(self, values: Mapping[str, Any], save: Callable[[Change], None]) -> None:
        super().__init__(copied(values))
        self._save = save
        self._loaded = copied(values)

    def load(self, stored: Mapping[str, Any]) -> None:
        """Take the stored values, if they have changed. Otherwise unsaved changes inside values stay."""
        if stored != self._loaded:
            self._loaded = copied(stored)
            if stored != self:
                super().clear()
                super().update(copied(stored))

    def update(self, *others: Any, **values: Any) -> None:
        checked = {name: _checked(name, value) for name, value in dict(*others, **values).items()}
        self._save(partial(super().update, checked))

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __ior__(self, other: Any) -> "Notes":  # type: ignore[override,misc]
        self.update(other)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def __delitem__(self, name: str) -> None:
        self._save(partial(super().__delitem__, name))

    def pop(self, name: str, *default: Any) -> Any:
        value = dict(self).pop(name, *default)
        self._save(partial(super().pop, name, None))
        return value

    def popitem(self) -> tuple[str, Any]:
        name, _ = dict(self).popitem()
        return name, self.pop(name)

    def clear(self) -> None:
        self._save(super().clear)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def copied(notes: Mapping[str, Any]) -> dict[str, Any]:
    """A deep copy. Nested values that are not JSON become text, so that the trial can still be stored."""
    if not notes:
        return {}
    values: dict[str, Any] = json.loads(json.dumps(dict(notes), default=_plain_or_text, skipkeys=True))
    return values


def _checked(name: object, value: Any) -> Any:
    """The value as it will come back from a file."""
    if not isinstance(name, str):
        raise TypeError(f"notes: a name must be a string, not {name!r:.60}")
    try:
        return json.loads(json.dumps(value, default=_plain))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"notes[{name!r}] must be a number, text, None, or a list or dict of those: {error}"
        ) from None


def _plain(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return (value.astype(float) if value.dtype.kind == "f" else value).tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _plain_or_text(value: object) -> Any:
    try:
        return _plain(value)
    except TypeError:
        return repr(value)
