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
from fastls.tune.experience.runs._frames import make_frame
from fastls.tune.study._engine import Snapshot
from fastls.tune.study._notes import copied


def trials_frame(study: Snapshot) -> Any:
    records, space = study.records, study.problem.space
    names = dict.fromkeys([*space.axes, *(name for record in records for name in record.labels)])
    fixed = {
        "number": np.arange(len(records)),
        "score": np.array([record.score for record in records], np.float64),
        "state": object_array([record.state for record in records]),
        "duration": np.array([record.duration for record in records], np.float64),
        "error": object_array([record.error for record in records]),
    }
    if any(record.reports for record in records):
        last = [max(record.reports.items(), default=(math.nan, math.nan)) for record in records]
        fixed["last_step"], fixed["last_report"] = np.array(last, np.float64).T
    if keys := dict.fromkeys(key for record in records for key in record.constraints):
        fixed["feasible"] = np.array([record.feasible for record in records])
        for key in keys:
            fixed[f"constraint_{key}"] = np.array([r.constraints.get(key, math.nan) for r in records])
    notes = [copied(record.notes) for record in records]
    for name in dict.fromkeys(name for each in notes for name in each):
        column = name
        while column in fixed or column in names:
            column = f"note_{column}"
        fixed[column] = object_array([each.get(name, math.nan) for each in notes])
    params = {n: Cells.from_values([r.labels.get(n, math.nan) for r in records]).to_array() for n in names}
    return make_frame(fixed, params)


def study_overview(study: Snapshot) -> Report:
    trials, past = study.records, study.problem.past
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(t.state for t in trials).items())
    name = f" {study.name!r}" if study.name else ""
    method = repr(study.method) if isinstance(study.method, str) else type(study.method).__name__
    direction = "maximizing" if study.maximize else "minimizing"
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
    complete = [record for record in study.having("complete") if record.feasible]
    if infeasible := len(study.having("complete")) - len(complete):
        lines.append(f"Infeasible: {counted(infeasible, 'complete trial')}")
    best = sorted(complete, key=lambda record: record.score or 0.0, reverse=study.maximize)[:SHOWN_ROWS]
    names = list(study.problem.space.axes)
    if not best:
        return overview([*lines, f"Hyperparameters: {name_list(names)}"], [])
    names = [name for name in names if any(name in record.labels for record in best)][:SHOWN_NAMES]
    rows = [[r.number, r.score, *(r.labels.get(name, "") for name in names)] for r in best]
    return overview([*lines, "Best trials:"], [["number", "score", *names], *rows])
