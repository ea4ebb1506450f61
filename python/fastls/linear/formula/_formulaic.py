"""All that fastls assumes of formulaic. It sees aliases in place of columns, and never a user's frame."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A term is the numbers of its variables, and the intercept has none.
Term = tuple[int, ...]


def alias(number: int, constant: bool = False) -> str:
    """A constant adds nothing to the degree of its term, by which terms are ordered."""
    return f"{'0' if constant else 'v'}{number}"


@lru_cache(maxsize=256)
def expand(algebra: str) -> tuple[Term, ...] | None:
    """The terms of an expression in aliases, by rising degree. None if it is not well formed."""
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.formula import Formula

    try:
        terms = Formula(algebra)
        if not isinstance(terms, SimpleFormula):
            return None
        return tuple(tuple(int(each.expr[1:]) for each in term.factors if each != "1") for term in terms)
    except (FormulaicError, SyntaxError, ValueError, TypeError, StopIteration):
        return None


@lru_cache(maxsize=256)
def full_rank_codings(
    terms: tuple[Term, ...], spanning: frozenset[int]
) -> tuple[tuple[tuple[tuple[int, bool], ...], ...], ...]:
    """For each term, the products that it adds to those before it, with each variable reduced or not.

    `spanning` are the variables whose columns sum to a constant. A reduced one leaves a column out.
    """
    import pandas as pd
    from formulaic import Formula

    text = " + ".join(":".join(map(alias, term)) or "1" for term in terms)
    levels, numbers = pd.Categorical(["a", "b"]), np.zeros(2)
    frame = pd.DataFrame({alias(j): levels if j in spanning else numbers for term in terms for j in term})
    formula = Formula(f"0 + {text}", _ordering="none")
    spec: Any = formula.get_model_matrix(frame, output="numpy").model_spec
    return tuple(
        tuple(
            tuple((int(each.factor.expr[1:]), each.reduced) for each in product.factors)
            for product in row.scoped_terms
        )
        for row in spec.structure
    )


def as_function(parameters: Sequence[str], code: str) -> Callable[..., Any]:
    """A Python expression as a function of its names."""
    from formulaic.utils.stateful_transforms import stateful_eval

    function: Callable[..., Any] = stateful_eval(
        f"lambda {', '.join(parameters)}: {code}", {}, None, {}, None
    )
    return function


@cache
def transforms() -> dict[str, Any]:
    """formulaic's functions and contrasts, by name. `C` and `Q` are syntax here, and its `exp10` is x¹⁰."""
    from formulaic.transforms import TRANSFORMS

    return {name: each for name, each in TRANSFORMS.items() if name not in ("C", "Q", "exp10")}


def as_stateful(function: Callable[..., Any]) -> Any:
    from formulaic.transforms import stateful_transform

    return stateful_transform(function)


def is_stateful(function: Any) -> bool:
    """Whether it takes `_state`, a dict that it fills on the first call and reads on later ones."""
    return getattr(function, "__is_stateful_transform__", False) is True


def plain_result(result: Any) -> Any:
    """Unwrap a transform's result: named columns become a dict, and levels a pandas Categorical."""
    import pandas as pd
    from formulaic import FactorValues

    if not isinstance(result, FactorValues):
        return result
    values, metadata = result.__wrapped__, result.__formulaic_metadata__
    if metadata.kind.value == "categorical":
        return pd.Categorical(values)
    if metadata.column_names and isinstance(values, np.ndarray):
        return dict(zip(metadata.column_names, values.T, strict=True))
    return values


def state_key(call: str) -> str:
    """The name under which formulaic keeps the state of this call."""
    from formulaic.utils.code import format_expr, sanitize_variable_names

    return str(format_expr(sanitize_variable_names(call, {}, {})))


def as_contrasts(given: Any) -> Any:
    """From the second argument of `C`: None, a class, an instance, or the weights themselves."""
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

    given = TreatmentContrasts() if given is None else given() if isinstance(given, type) else given
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


def reference_of(contrasts: Any, levels: Sequence[Hashable]) -> list[Any] | None:
    """The reference of treatment contrasts, in a list. None for other contrasts."""
    from formulaic.transforms.contrasts import TreatmentContrasts

    if isinstance(contrasts, TreatmentContrasts):
        return [contrasts.get_drop_field(levels, reduced_rank=False)]
    return None


def contrast_matrices(
    contrasts: Any, levels: Sequence[Hashable]
) -> dict[bool, tuple[tuple[str, ...], NDArray[np.float64]]]:
    """{reduced: (suffixes of the column names, levels × columns contrast matrix)}.

    A coding by plain indicators is left out.
    """
    found = {}
    for reduced in (True,) if contrasts.get_spans_intercept(levels, reduced_rank=False) else (True, False):
        template = contrasts.get_factor_format(levels, reduced_rank=reduced)
        fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
        matrix = contrasts.get_coding_matrix(levels, reduced_rank=reduced).to_numpy(np.float64)
        found[reduced] = tuple(template.format(name="", field=field) for field in fields), matrix
    return found
