"""Studies and experience as frames, as text and as HTML."""

import html
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from fastls._inputs.keys._ids import object_array
from fastls.tune.experience._cells import Cells
from fastls.tune.experience._frames import make_frame
from fastls.tune.experience._run_table import RunTable
from fastls.tune.study._engine import Snapshot
from fastls.tune.study._notes import copied

# A summary stays within one screen.
SHOWN_ROWS = 5
SHOWN_NAMES = 12
CELL_WIDTH = 40


class Overview(NamedTuple):
    """A few lines, and a table whose first row is its header."""

    lines: list[str]
    table: list[list[Any]]

    def text(self) -> str:
        cells = [[_cell(value) for value in row] for row in self.table]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        rows = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in cells]
        return "\n".join([*self.lines, *(f"  {row}" for row in rows)])

    def html(self) -> str:
        title, *notes = map(html.escape, self.lines)
        rows = []
        for index, row in enumerate(self.table):
            tag = "td" if index else "th"
            rows.append(f"<tr>{''.join(f'<{tag}>{html.escape(_cell(v))}</{tag}>' for v in row)}</tr>")
        # The classes keep MathJax from reading what stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{"<br>".join([f"<b>{title}</b>", *notes])}</p>'
            f"<table>{''.join(rows)}</table></div>"
        )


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


def study_overview(study: Snapshot) -> Overview:
    trials, past = study.records, study.problem.past
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(t.state for t in trials).items())
    name = f" {study.name!r}" if study.name else ""
    method = repr(study.method) if isinstance(study.method, str) else type(study.method).__name__
    direction = "maximizing" if study.maximize else "minimizing"
    lines = [f"Study{name}, {direction} with {method}: {_count(len(trials), 'trial')}"]
    lines[0] += f" ({states})" if trials else ""
    if past is not None:
        lines.append(
            f"Experience: {_count(len(past.scores), 'run')} on {_count(len(past.names), 'data set')}"
        )
    if study.path is not None:
        lines.append(f"Storage: {study.path}")
    if study.queue:
        lines.append(f"Enqueued: {_count(len(study.queue), 'configuration')}")
    errors = [trial.error for trial in trials if trial.error]
    if errors:
        lines.append(f"Last failure: {_cell(errors[-1], 4 * CELL_WIDTH)}")
    complete = [record for record in study.having("complete") if record.feasible]
    if infeasible := len(study.having("complete")) - len(complete):
        lines.append(f"Infeasible: {_count(infeasible, 'complete trial')}")
    best = sorted(complete, key=lambda record: record.score or 0.0, reverse=study.maximize)[:SHOWN_ROWS]
    names = list(study.problem.space.axes)
    if not best:
        return Overview([*lines, f"Hyperparameters: {_listed(names)}"], [])
    names = [name for name in names if any(name in record.labels for record in best)][:SHOWN_NAMES]
    rows = [[r.number, r.score, *(r.labels.get(name, "") for name in names)] for r in best]
    return Overview([*lines, "Best trials:"], [["number", "score", *names], *rows])


def experience_overview(sources: tuple[RunTable, ...], datasets: list[Any]) -> Overview:
    total = sum(len(runs.scores) for runs in sources)
    lines = [f"Experience: {_count(total, 'run')} on {_count(len(datasets), 'data set')}"]
    if not total:
        return Overview(lines, [])
    lines.append(f"Hyperparameters: {_listed([name for runs in sources for name in runs.columns])}")
    features = [name for runs in sources for found in runs.meta_features.values() for name in found]
    if features:
        lines.append(f"Meta-features: {len(set(features))}")
    table: list[list[Any]] = [["data set", "runs", "best", "worst"]]
    entries = [(runs, code) for runs in sources for code in range(len(runs.datasets))]
    for runs, code in entries[:SHOWN_ROWS]:
        scores = runs.scores[runs.codes == code]
        table.append(
            [runs.datasets[code], len(scores), *sorted([scores.min(), scores.max()], reverse=runs.maximize)]
        )
    if len(entries) > SHOWN_ROWS:
        table.append(["...", "", "", ""])
    return Overview(lines, table)


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(map(_cell, names[:SHOWN_NAMES])) + (", ..." if len(names) > SHOWN_NAMES else "")


def _cell(value: object, width: int = CELL_WIDTH) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    text = "".join(letter if letter.isprintable() else " " for letter in text[: width + 1])
    return text if len(text) <= width else f"{text[: width - 3]}..."
