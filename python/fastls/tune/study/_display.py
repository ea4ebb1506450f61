"""A study as a frame and as a summary."""

import math
from collections import Counter
from typing import Any

import numpy as np

from fastls._inputs.keys._ids import object_array
from fastls._output._report import Report
from fastls.tune.experience._overview import (
    CELL_WIDTH,
    SHOWN_NAMES,
    SHOWN_ROWS,
    cell,
    counted,
    name_list,
    overview,
)
from fastls.tune.experience.runs._cells import Cells
from fastls.tune.experience.runs._frames import runs_frame
from fastls.tune.study._snapshot import Snapshot


def trials_frame(study: Snapshot) -> Any:
    records, space = study.records, study.problem.space
    labels = [{**record.labels, **record.found} for record in records]
    names = dict.fromkeys([*space.axes, *(name for each in labels for name in each)])
    scores = np.full((len(records), study.problem.n_objectives), np.nan)
    for record in study.having("complete"):
        scores[record.number] = record.score
    fixed = {
        "number": np.arange(len(records)),
        **dict(zip(_score_names(study), scores.T, strict=True)),
        "state": object_array([record.state for record in records]),
        "duration": np.array([record.duration for record in records], np.float64),
        "error": object_array([record.error for record in records]),
    }
    if any(record.reports for record in records):
        last = [max(record.reports.items(), default=(math.nan, math.nan)) for record in records]
        fixed["last_step"], fixed["last_report"] = np.array(last, np.float64).T
    keys = dict.fromkeys(key for record in records for key in record.constraints)
    if keys or study.infeasible:
        fixed["feasible"] = np.array([record.number not in study.infeasible for record in records])
    for key in keys:
        fixed[f"constraint_{key}"] = np.array([r.constraints.get(key, math.nan) for r in records])
    notes = [record.notes for record in records]
    found = {name for record in records for name in record.found}
    for name in dict.fromkeys(name for each in notes for name in each if name not in found):
        column = name
        while column in fixed or column in names:
            column = f"note_{column}"
        fixed[column] = object_array([each.get(name, math.nan) for each in notes])
    params = {n: Cells.from_values([each.get(n, math.nan) for each in labels]).to_array() for n in names}
    return runs_frame(fixed, params)


def study_overview(study: Snapshot) -> Report:
    trials, past = study.records, study.problem.past
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(t.state for t in trials).items())
    name = f" {study.name!r}" if study.name else ""
    method = repr(study.method) if isinstance(study.method, str) else type(study.method).__name__
    directions = np.atleast_1d(study.maximize).tolist()
    direction = " and ".join("maximizing" if each else "minimizing" for each in directions)
    lines = [f"Study{name}, {direction} with {method}: {counted(len(trials), 'trial')}"]
    lines[0] += f" ({states})" if trials else ""
    if past is not None:
        lines.append(
            f"Experience: {counted(len(past.scores), 'run')} on {counted(len(past.names), 'data set')}"
        )
    if study.path is not None:
        lines.append(f"Storage: {study.path}")
    if study.queue:
        lines.append(f"Enqueued: {counted(len(study.queue), 'configuration')}")
    errors = [trial.error for trial in trials if trial.error]
    if errors:
        lines.append(f"Last failure: {cell(errors[-1], 4 * CELL_WIDTH)}")
    complete = study.feasible()
    if infeasible := len(study.having("complete")) - len(complete):
        lines.append(f"Infeasible: {counted(infeasible, 'complete trial')}")
    names = list(study.problem.space.axes)
    if not complete:
        return overview([*lines, f"Hyperparameters: {name_list(names)}"], [])
    several = len(directions) > 1
    best = sorted(study.front if several else complete, key=lambda r: r.score or 0.0, reverse=directions[0])
    lines.append(f"Pareto front: {counted(len(best), 'trial')}" if several else "Best trials:")
    if several and len(best) > SHOWN_ROWS:
        lines[-1] += f", of which {SHOWN_ROWS} from end to end are"
        best = [best[round(place)] for place in np.linspace(0, len(best) - 1, SHOWN_ROWS)]
    best = best[:SHOWN_ROWS]
    labels = [{**record.labels, **record.found} for record in best]
    names = list(dict.fromkeys([*names, *(name for record in best for name in record.found)]))
    names = [name for name in names if any(name in each for each in labels)][:SHOWN_NAMES]
    rows = [
        [record.number, *np.atleast_1d(record.score or 0.0).tolist(), *(each.get(name, "") for name in names)]
        for record, each in zip(best, labels, strict=True)
    ]
    return overview(lines, [["number", *_score_names(study), *names], *rows])


def _score_names(study: Snapshot) -> list[str]:
    count = study.problem.n_objectives
    return [f"score_{index}" for index in range(count)] if count > 1 else ["score"]
