"""A model family: estimators that share a search space."""

from typing import Any

from fastls.tune.space._dimensions import Dimension

Params = dict[str, Any]
Dimensions = dict[str, Dimension]


class Family:
    """The base of the adapters. It recognises estimators by their class names, so it imports no library.

    Attributes
    ----------
    name : the name of its bundled runs, if it has any
    title : what users call it
    package, classes : where its estimators come from, and their class names
    """

    name: str
    title: str
    package: str
    classes: tuple[str, ...]

    def dimensions(self) -> Dimensions:
        """A new copy of the whole space. Where there are bundled runs, it is the one that they cover."""
        raise NotImplementedError

    def accepts(self, model: Any) -> bool:
        """Whether the space makes sense under the model's other settings."""
        return True

    def space(self, model: Any) -> Dimensions:
        """The space under this model's parameter names, without what its other settings rule out."""
        given = model.get_params()
        return {self.name_in(given, name): each for name, each in self.dimensions().items()}

    def aliases(self, name: str) -> list[str]:
        """Every name of a parameter. If several are set, the library uses the first."""
        return [name]

    def name_in(self, given: Params, name: str) -> str:
        """The alias of a parameter that takes effect among the `given` parameters."""
        return next((alias for alias in self.aliases(name) if given.get(alias) is not None), name)

    def rival_names(self, name: str) -> list[str]:
        """The aliases that could overrule a value set under this name."""
        return [alias for alias in self.aliases(name) if alias != name]

    def alias_values(self, given: Params, tuned: Params) -> Params:
        """What else must be set so that no alias among the `given` parameters overrules the tuned ones."""
        values = {}
        for name in tuned:
            value = tuned[next(alias for alias in self.aliases(name) if alias in tuned)]
            for alias in [name, *self.rival_names(name)]:
                if given.get(alias) is not None and tuned.get(alias) is not value:
                    values[alias] = value
        return values


def is_instance(model: Any, package: str, classes: tuple[str, ...]) -> bool:
    """`isinstance`, without importing the classes."""
    return any(
        kind.__name__ in classes and kind.__module__.partition(".")[0] == package
        for kind in type(model).__mro__
    )
