"""The summary of an `Experience`, and the pieces that a study's summary shares with it."""

from typing import Any

from fastls._output._report import Report, Section
from fastls.tune.experience.runs._run_table import RunTable

# A summary stays within one screen.
SHOWN_ROWS = 5
SHOWN_NAMES = 12
CELL_WIDTH = 40


def experience_overview(sources: tuple[RunTable, ...], datasets: list[Any]) -> Report:
    total = sum(len(runs.scores) for runs in sources)
    lines = [f"Experience: {counted(total, 'run')} on {counted(len(datasets), 'data set')}"]
    if not total:
        return overview(lines, [])
    lines.append(f"Hyperparameters: {name_list([name for runs in sources for name in runs.columns])}")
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
    return overview(lines, table)


def overview(lines: list[str], table: list[list[Any]]) -> Report:
    """A few lines above a table whose first row is its header."""
    rows = [list(map(cell if index else _name, row)) for index, row in enumerate(table)]
    return Report([Section(lines, rows)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_list(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(map(_name, names[:SHOWN_NAMES])) + (", ..." if len(names) > SHOWN_NAMES else "")


def _name(name: str) -> str:
    """A long name loses its start: the hyperparameters of a wrapped model differ only at the end."""
    return cell(name if len(name) <= CELL_WIDTH else f"...{name[3 - CELL_WIDTH :]}")


def cell(value: object, width: int = CELL_WIDTH) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    text = "".join(letter if letter.isprintable() else " " for letter in text[: width + 1])
    return text if len(text) <= width else f"{text[: width - 3]}..."
