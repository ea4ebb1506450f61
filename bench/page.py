"""The benchmark page, from the stored results."""

import json
from importlib import import_module
from itertools import groupby
from pathlib import Path

from bench import chart
from bench.chart import Row
from bench.harness import TOPICS

_INTRODUCTION = """\
# Benchmarks

`make bench` installs the peers, measures everything below and rewrites this page.
`make bench ARGS=--quick` runs small forms of the headlines, and writes to `build/bench`.
`make bench ARGS=least_squares:wide` measures one part, and `ARGS=--page` then rewrites the page.
Parts that use reference data need [`FASTLS_REFERENCE_DATA`](../CONTRIBUTING.md#reference-data).
Those beside fixest and glmnet need R with these packages, as `Rscript` or in `FASTLS_RSCRIPT`.

![Speed of fastls against its peers](benchmarks.png)

Each row times the whole public call. fastls and the peer take turns in one process, on the same data and
threads, after one untimed call that gives the answers to compare and the peak memory. The ratio is the
peer's time over ours: the median over the turns, then the lowest and highest. Memory is the most that a
call added to the resident set, ours and then the peer's. "Answers" is the relative difference of the two
results, unless it says otherwise. The machine and the version of fastls are named under each table. These
are shared virtual machines, on which the time of one call can vary by half from minute to minute. A bar of
the chart that stands for several rows is their geometric mean.
"""


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def _target(text: str, met: bool) -> str:
    return text if met else f"{text}, **missed**"


def _race_cells(row: Row) -> list[str]:
    memory = [row["megabytes"], row["peer_megabytes"]]
    return [
        row["case"],
        row["peer"],
        duration(row["seconds"]),
        duration(row["peer_seconds"]),
        f"{number(row['ratio'])}× ({number(row['lowest_ratio'], 2)}–{number(row['highest_ratio'], 2)})",
        _target(f"{row['target']:g}×", row["ratio"] >= row["target"]) if row["target"] else "",
        "" if None in memory else " / ".join(f"{size:,.0f}" for size in memory),
        row["agreement"],
        row["note"],
    ]


def _figure_cells(row: Row) -> list[str]:
    value, most, least = row["value"], row["at_most"], row["at_least"]
    targets = [_target(f"≤ {number(most, 4)}", value <= most)] if most is not None else []
    targets += [_target(f"≥ {number(least, 4)}", value >= least)] if least is not None else []
    return [row["case"], f"{number(value, 4)} {row['unit']}".strip(), ", ".join(targets), row["note"]]


def _table(header: list[str], body: list[list[str]], hidden: str) -> str:
    used = [j for j, name in enumerate(header) if name != hidden and any(cells[j] for cells in body)]
    lines = [header, ["---"] * len(header), *body]
    return "".join("| " + " | ".join(cells[j] for j in used) + " |\n" for cells in lines) if body else ""


def tables(rows: list[Row], *, targets: bool) -> str:
    """The targets are for whoever tunes the code: a run prints them, and the page does not."""
    hidden = "" if targets else "Target"
    races = _table(
        ["Case", "Peer", "fastls", "Peer's time", "Ratio", "Target", "Memory, MB", "Answers", "Note"],
        [_race_cells(row) for row in rows if "peer" in row],
        hidden,
    )
    figures = _table(
        ["Case", "Measured", "Target", "Note"],
        [_figure_cells(row) for row in rows if "peer" not in row],
        hidden,
    )
    return "\n".join(filter(None, [races, figures]))


def _setting(part: Row) -> tuple[str, str]:
    return part["versions"]["fastls"], part["machine"]


def _measured(parts: list[Row]) -> list[str]:
    """The tables of parts that one version ran on one machine, and a line that names both."""
    versions = dict.fromkeys(" ".join(pair) for part in parts for pair in part["versions"].items())
    rows = [row for part in parts for row in part["rows"]]
    return [tables(rows, targets=False), f"{parts[0]['machine']}; {', '.join(versions)}.\n"]


def write(results: Path, folder: Path) -> None:
    sections, races = [_INTRODUCTION], []
    for topic in TOPICS:
        path = results / f"{topic}.json"
        if not path.exists():
            continue
        parts = json.loads(path.read_text(encoding="utf-8")).values()
        races += [row for part in parts for row in part["rows"] if "peer" in row]
        title, _, method = (import_module(f"bench.{topic}").__doc__ or topic).partition("\n")
        sections.append(f"## {title.rstrip('.')}\n{method}")
        for _, alike in groupby(sorted(parts, key=_setting, reverse=True), _setting):
            sections += _measured(list(alike))
    (folder / "benchmarks.md").write_text("\n".join(sections), encoding="utf-8")
    chart.draw(races, folder / "benchmarks.png")
