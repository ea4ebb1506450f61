"""Loads an inference from its stored state, and upgrades the states of earlier formats."""

from typing import Any

import numpy as np

from fastls import _native
from fastls._stored import State, damaged
from fastls.linear.inference._base import Inference
from fastls.linear.inference._kinds import (
    DUAL,
    ITERATIVE,
    ActiveSet,
    Classical,
    Precomputed,
    Selected,
    Unavailable,
)
from fastls.linear.inference._likelihood import Likelihood, RobustLikelihood
from fastls.linear.inference._sandwich import Sandwich

_KINDS: dict[str, type[Inference]] = {
    each.kind: each
    for each in (
        Classical,
        Sandwich,
        Selected,
        Precomputed,
        Unavailable,
        ActiveSet,
        Likelihood,
        RobustLikelihood,
    )
}


def load_inference(owner: object, state: State) -> Inference:
    state = dict(state)
    kind = state.pop("kind")
    if kind not in _KINDS:
        raise damaged(owner, f"its inference is of the unknown kind {kind!r:.60}")
    if state.get("moments") is not None:
        state["moments"] = _native.core.load_moments(state["moments"])
    return _KINDS[kind](**state)


def inference_of_format_2(state: State, n_rows: Any, rss: Any, effects: State | None = None) -> State:
    """Format 2 kept the rows, the rss and the effects' share in the fit, and not in its inference."""
    state = state | {"n_rows": n_rows, "rss": np.ravel(rss).tolist()}
    if state["kind"] == "kept":
        state["kind"] = ActiveSet.kind
    if "centred" in state:
        state["squares_centred"] = state.pop("centred")
    if effects:
        state["absorbed_dof"] = 1 + sum(len(labels) - 1 for labels in effects["labels"])
        state["overall_squares"] = effects["squares"]
    return state


def moments_of_format_1(parts: tuple[Any, ...]) -> State:
    names = ("sums", "shift", "scale", "epsilon", "weight_scale", "rows", "exact")
    return dict(zip(names, parts, strict=True))


def inference_of_format_1(method: str, moments: tuple[Any, ...] | None) -> State:
    """The part of format 2's state that says how it was fitted."""
    state = {"moments": moments and moments_of_format_1(moments)}
    if method == "primal":
        return state | {"kind": Classical.kind}
    return state | {"kind": Unavailable.kind, "reason": DUAL if method == "dual" else ITERATIVE}


def fit_inference_of_format_1(state: State) -> State:
    """Format 2's state of the inference, whose parts it removes from the state of a `Fit`."""
    rank, known, selection = state.pop("_rank"), state.pop("_known"), state.pop("_selected", None)
    inference = inference_of_format_1(state.pop("_method"), state.pop("_moments"))
    if known is not None:
        inference = {
            "kind": Precomputed.kind,
            "dof": known["effective_dof"],
            "errors": known["errors"],
            "intercept_errors": known["intercept_errors"],
            "squares": known["total_squares"],
            "centred": state["_fit_intercept"],
        }
    elif selection is not None:
        inference |= {"kind": Selected.kind, "selection": selection}
    return inference | {
        "alpha": state.pop("_alpha"),
        "fit_intercept": state.pop("_fit_intercept"),
        "known_rank": rank if rank >= 0 else None,
    }
