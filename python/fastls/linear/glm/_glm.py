"""Generalised linear models from a formula."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table, as_choice, as_number
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.effects._absorb import Within, frequencies_of, within
from fastls.linear.formula._design import Design
from fastls.linear.formula._frame import ModelFrame, model_frame
from fastls.linear.glm._family import Family, checked_mean, target_of, weighted_total
from fastls.linear.glm._separation import Model, Separation
from fastls.linear.inference._bread import Bread
from fastls.linear.inference._estimate import classical_of, counted_rows, identified_values, with_effects
from fastls.linear.inference._kinds import Classical
from fastls.linear.inference._likelihood import likelihood_inference
from fastls.linear.inference._options import CovarianceType
from fastls.linear.inference._robust import robust_inference
from fastls.linear.results._fit import Fit

# The first link of each is its default.
_LINKS = {
    "binomial": ("logit", "probit"),
    "poisson": ("log",),
    "gamma": ("log", "inverse"),
    "tweedie": ("log",),
    "negative_binomial": ("log",),
}
_POWERS = {"poisson": 1.0, "gamma": 2.0}


def glm(
    formula: str,
    data: Any,
    family: str,
    *,
    link: str | None = None,
    power: float | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: str | None = None,
    entity: str | None = None,
    sample_weight: Any = None,
    frequency: str | None = None,
    missing: str = "drop",
) -> Fit:
    """Fit a generalised linear model by maximum likelihood. It ends at the optimum, or raises.

    Rows that some columns or effects predict perfectly (separation) are dropped, and the summary names the
    columns. If no row is left, that is an error.

    Parameters
    ----------
    formula, data
        As for `ols`, with any absorbed effects but no instruments.
    family : {"binomial", "poisson", "gamma", "tweedie", "negative_binomial"}
        A binomial target has two values of any type, of which the later is the event, or is a share from 0
        to 1. A negative binomial's dispersion is estimated with the coefficients.
    link : str, optional
        "logit" or "probit" for the binomial, and "log" or "inverse" for the gamma. The first is the default,
        and the other families have "log".
    power : float, optional
        For "tweedie", which needs it: the variance goes with this power of the mean, 1 or more.
    offset : str, optional
        A column that is added to the linear predictor, also by `predict`.
    exposure : str, optional
        Under a log link, a column that the mean is proportional to, such as the years insured.
    cov, cluster, lags, time, entity, frequency, missing
        As for `ols`.
    sample_weight : str or array of shape (rows,), optional
        The number of trials of a share; otherwise what each row's log-likelihood is multiplied by.

    Returns
    -------
    Fit
        With `deviance`, `log_likelihood`, `aic` and `bic`. Its `r2` is the share of the deviance that is
        explained, and its `rss` Pearson's statistic.

    Examples
    --------
    >>> import fastls, pandas as pd
    >>> data = pd.DataFrame({"claims": [1, 3, 4, 8], "young": [0, 0, 1, 1], "years": [10, 30, 10, 30]})
    >>> fit = fastls.glm("claims ~ young", data, "poisson", exposure="years")
    >>> fit.coef.round(4), fit.stderr.round(4)
    (array([1.0986]), array([0.5774]))
    >>> fit.predict(pd.DataFrame({"young": [0, 1], "years": [100, 100]})).round(6)
    array([10., 30.])
    """
    chosen, kind = _family_of(family, link, power), CovarianceType.checked(cov, cluster, lags, time, entity)
    if exposure is not None and chosen.link != "log":
        raise ValueError(f"exposure needs a log link, not {chosen.link}: a share's trials are sample_weight")
    keys = {"cluster": cluster, "time": time, "entity": entity}
    numbers = {"offset": offset, "exposure": exposure, "frequency": frequency}
    frame = model_frame(
        formula, data, sample_weight, missing, keys=keys, numbers=numbers, binary=family == "binomial"
    )
    frame, sample, design, notes = _exposed_rows(frame, chosen)
    sample, counted = counted_rows(sample, kind, design.slopes)
    separation = Separation(sample, Model(chosen, design.intercept, design.slopes, _offsets_of(sample)))
    separation.drop_levels()
    if design.codings and separation.dropped is not None:
        relevelled, design = frame.sample(unused=separation.dropped)
        separation.sample = separation.sample._replace(x=relevelled.x)
    _check_columns(separation.sample, design)
    optimum = separation.maximise()
    notes += counted + separation.notes()
    if design.codings and separation.by_columns:
        design = _keep_references(frame, design, separation, notes)
    return _fit_of(separation, optimum, kind, design, notes)


def _family_of(family: Any, link: Any, power: Any) -> Family:
    if isinstance(family, str) and family.lower() in ("gaussian", "normal"):
        raise ValueError("the normal family is least squares: use fastls.ols")
    links = _LINKS[as_choice(family, "family", tuple(_LINKS))]
    if link is not None and link not in links:
        raise ValueError(
            f"the link of the {family} family must be {' or '.join(map(repr, links))}, not {link!r:.60}"
        )
    if (family == "tweedie") != (power is not None):
        raise ValueError("family='tweedie' and power go together: 1.5 is usual for the cost of claims")
    if family in ("binomial", "negative_binomial"):
        return Family(family, link or links[0])
    if (power := _POWERS.get(family) or as_number(power, "power")) < 1:
        raise ValueError(f"power must be at least 1, not {power:g}")
    return Family("tweedie", link or links[0], power)


def _exposed_rows(frame: ModelFrame, family: Family) -> tuple[ModelFrame, Sample, Design, list[str]]:
    """Check the target and the exposure. A row with no exposure and no events says nothing, and goes."""
    sample, design = frame.sample()
    name = repr(sample.y.names[0]) if sample.y.names else "y"
    y = target_of(sample, family, name)
    checked_mean(weighted_total(y, sample.weights), family, name)
    if "exposure" not in sample.extras or (exposure := columns_of(sample.extras["exposure"])[0]).min() > 0:
        return frame, sample, design, []
    if len(rows := np.flatnonzero((exposure < 0) | ((exposure == 0) & (y > 0)))):
        raise ValueError(
            f"the exposure must be above 0 wherever there are events, and never negative, but it is "
            f"{exposure[rows[0]]:g} at row {sample.position(rows[0])}, where {name} is {y[rows[0]]:g}"
        )
    frame = frame.without(exposure == 0)
    return frame, *frame.sample(), [f"{np.count_nonzero(exposure == 0):,} row(s) with no exposure dropped."]


def _offsets_of(sample: Sample) -> Doubles | None:
    given = {
        name: columns_of(sample.extras[name])[0] for name in ("offset", "exposure") if name in sample.extras
    }
    if "exposure" not in given:
        return given.get("offset")
    logs: Doubles = np.log(given["exposure"], dtype=np.float64)
    return logs + given["offset"] if "offset" in given else logs


def _check_columns(sample: Sample, design: Design) -> None:
    if design.n_instrumented:
        raise ValueError("glm takes no instruments: only ols does")
    if (method := _native.core.choose_method(sample.x.data, True)) != "primal":
        cure = "fit them with a penalty" if method == "dual" else "absorb those of many levels, after a bar"
        raise ValueError(
            f"the formula has {sample.x.n_columns:,} columns for {sample.x.n_rows:,} rows, too many for "
            f"glm: {cure}"
        )


def _keep_references(frame: ModelFrame, design: Design, separation: Separation, notes: list[str]) -> Design:
    """Choose the levels again if a reference level was separated. Any other stays, as a column of zeros."""
    x = separation.sample.x
    relevelled, new = frame.sample(unused=separation.dropped)
    gone = ~np.isin(x.names or (), relevelled.x.names or ())
    # With random factors, columns that are not all zero do not cancel.
    mixed = _native.core.multiply(x.data, (gone * np.random.default_rng(0).uniform(1, 2, len(gone)))[:, None])
    if not mixed[separation.sample.counted()].any():
        return design
    separation.sample = separation.sample._replace(x=relevelled.x)
    for key, coding in design.codings.items():
        if lost := [level for level in coding.levels if level not in new.codings[key].levels]:
            notes.append(f"No row is left in the level(s) {str(lost)[1:-1]:.200} of {design.label(key)!r}.")
    return new


def _working_rows(separation: Separation, optimum: _native.core.GlmOptimum) -> Within:
    """The last step of Fisher's scoring, as weighted least squares."""
    sample, model = separation.sample, separation.model
    y = Table("y", optimum["response"], (sample.x.n_rows,), sample.y.names)
    return within(sample._replace(y=y, weights=optimum["information"]), model.fit_intercept, model.slopes)


def _fit_of(
    separation: Separation,
    optimum: _native.core.GlmOptimum,
    cov: CovarianceType,
    design: Design,
    notes: list[str],
) -> Fit:
    sample, family = separation.sample, separation.model.family

    def refit(weights: Doubles) -> Doubles:
        own = np.where(weights > 0, 1.0 if sample.weights is None else sample.weights, 0.0)
        part = Separation(sample._replace(weights=own), separation.model)
        part.drop_levels()
        rows = _working_rows(part, part.maximise())
        solution = rows.solve()
        return identified_values(solution, classical_of(rows, solution))

    def refit_linearly(weights: Doubles) -> Doubles:
        part = _working_rows(separation, {**optimum, "information": weights})
        solution = part.solve()
        return identified_values(solution, classical_of(part, solution))

    rows = _working_rows(separation, optimum)
    solution = rows.solve()
    working = classical_of(rows, solution)
    if cov.kind != "classical":
        # Other errors refit only to learn what is identified without a cluster.
        refits = refit if cov.kind == "CRV3" else refit_linearly
        working = robust_inference(Bread.of(working, solution.coef), cov, rows, refits, linear=False)
    assert isinstance(working, Classical)
    inference = likelihood_inference(
        working,
        family=family.distribution,
        link=family.link,
        power=family.power,
        estimator=f"{family.name[0].upper()}{family.name[1:]} regression",
        theta=optimum["theta"],
        deviances=(optimum["deviance"], optimum["null_deviance"]),
        maximum=optimum["log_likelihood"] + _repeated_trials(sample, family),
        separating=separation.directions(),
    )
    solution, _, effects, notes = with_effects(rows, solution, inference, notes)
    return Fit(solution.coef, solution.intercept, inference, solution.layout, effects, design, notes)


def _repeated_trials(sample: Sample, family: Family) -> float:
    """What the log-likelihood of repeated shares differs by from that of one share of all their trials."""
    if family.distribution != "binomial" or (times := frequencies_of(sample)) is None:
        return 0.0
    from scipy.special import betaln

    def log_ways(trials: Any) -> Any:
        return -np.log1p(trials) - betaln(trials * y + 1, trials * (1 - y) + 1)

    assert sample.weights is not None
    y = sample.y.to_numpy()[:, 0]
    return float(
        np.sum((times * log_ways(sample.weights / times) - log_ways(sample.weights))[y * (1 - y) > 0])
    )
