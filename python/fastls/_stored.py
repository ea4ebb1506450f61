"""How fastls objects pickle, and how the pickles of earlier releases are brought up to date."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, SupportsIndex

import numpy as np

State = dict[str, Any]
_KEY = "fastls_format"


class PublicName:
    """Pickles under the name that users import the class by, so that its module is free to move."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        cls = type(self)
        for name in ("fastls", "fastls.tune"):
            if getattr(sys.modules.get(name), cls.__name__, None) is cls:
                return sys.modules["fastls"]._new, (f"{name}.{cls.__name__}",), self.__getstate__()
        return super().__reduce_ex__(protocol)  # A private class, or a user's subclass.


class Stored(PublicName):
    """Pickles as its attributes and its class's format number. List it before any other base class.

    A pickle names public classes only, so that private ones are free to move: a public class lists the
    private objects that it holds in `_parts`. All else must be plain Python or NumPy values.

    To change the attributes of a class after a release, raise its `_format` and extend its `_upgrade`. A new
    argument of an estimator needs neither: it takes its default.
    """

    # Release 0.1 wrote 1 for every class.
    _format: ClassVar[int] = 2
    # The attributes that hold a private stored object (or None), each with its class.
    _parts: ClassVar[Mapping[str, type["Stored"]]] = {}

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        """Today's state, from one of the earlier format `found`: one `if found < n` step for each change."""
        return state

    def _load(self, state: State) -> State:
        """Today's plain state, with whatever `__getstate__` took apart put together again."""
        return state

    def _check(self) -> None:
        """Raise `ValueError` if the arrays that were loaded do not belong together."""

    def __getstate__(self) -> State:
        state = {**vars(self), _KEY: self._format}
        return state | {
            name: state[name].__getstate__() for name in self._parts if state.get(name) is not None
        }

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        found = state.pop(_KEY, None)
        if not isinstance(found, int) or not 1 <= found <= self._format:
            raise ValueError(
                f"this {type(self).__name__} was stored in format {found!r}, and this fastls reads formats "
                f"up to {self._format}: it is damaged, or it needs a newer fastls"
            )
        if found < self._format:
            state = self._upgrade(state, found)
        for name, part in self._parts.items():
            # Format 1 held the objects themselves.
            if isinstance(state.get(name), dict):
                state[name] = from_state(part, state[name])
        vars(self).update(_default_arguments(type(self)) | self._load(state))
        self._check()


def from_state(cls: type[Stored], state: State) -> Stored:
    loaded = cls.__new__(cls)
    loaded.__setstate__(state)
    return loaded


def _default_arguments(cls: type) -> State:
    """Those of an estimator, which keeps each argument as an attribute of the same name."""
    if not hasattr(cls, "get_params"):
        return {}
    # A user's subclass may not pass on an argument that is newer than itself.
    constructors = [vars(base)["__init__"] for base in reversed(cls.__mro__) if "__init__" in vars(base)]
    ours = [each for each in constructors if getattr(each, "__module__", "").startswith("fastls.")]
    arguments = [each for function in ours for each in inspect.signature(function).parameters.values()]
    return {each.name: each.default for each in arguments if each.default is not each.empty}


def damaged(owner: object, cause: str) -> ValueError:
    return ValueError(f"this {type(owner).__name__} is damaged: {cause}")


def require_shapes(owner: object, shape: tuple[int, ...], /, **parts: Any) -> None:
    """Each of the parts must have this shape, or be None."""
    for name, part in parts.items():
        if part is not None and np.shape(part) != shape:
            raise damaged(owner, f"{name} has the shape {np.shape(part)}, where {shape} belongs")
