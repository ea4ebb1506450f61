"""The benchmark page and its chart, from the stored results."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from bench.harness import TOPICS

Row = dict[str, Any]

_INTRODUCTION = """\
# Benchmarks

`make bench` installs the peers, measures everything below and rewrites this page.
`make bench ARGS=--quick` runs smaller cases and writes to `build/bench`.
`make bench ARGS=least_squares:wide` measures one part, and `ARGS=--page` then rewrites the page.
Parts that use reference data need [`FASTLS_REFERENCE_DATA`](architecture.md#reference-data).

![Speed of fastls against its peers](benchmarks.png)

Each row times the whole public call. fastls and the peer take turns in one process, on the same data and
threads, after one untimed call that gives the answers to compare and the peak memory. The ratio is the
peer's time over ours: the median over the turns, then the lowest and highest. Memory is the most that a
call added to the resident set, ours and then the peer's. "Answers" is the relative difference of the two
results, unless it says otherwise. The targets were set on two cores with about 200 GFLOP/s and 30 GB/s;
**missed** marks each one that the machine named under a section did not reach. These are shared virtual
machines, on which the time of one call can vary by half from minute to minute.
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


def _table(header: list[str], body: list[list[str]]) -> str:
    used = [j for j in range(len(header)) if any(cells[j] for cells in body)]
    lines = [header, ["---"] * len(header), *body]
    return "".join("| " + " | ".join(cells[j] for j in used) + " |\n" for cells in lines) if body else ""


def tables(rows: list[Row]) -> str:
    races = _table(
        ["Case", "Peer", "fastls", "Peer's time", "Ratio", "Target", "Memory, MB", "Answers", "Note"],
        [_race_cells(row) for row in rows if "peer" in row],
    )
    figures = _table(
        ["Case", "Measured", "Target", "Note"], [_figure_cells(row) for row in rows if "peer" not in row]
    )
    return "\n".join(filter(None, [races, figures]))


def _chart(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.9 + 0.42 * len(rows)), layout="constrained")
    ax = figure.subplots()
    places = range(len(rows))
    colours = ["#2a6fb0" if row["ratio"] >= 1 else "#c0392b" for row in rows]
    ax.barh(places, [row["ratio"] - 1 for row in rows], left=1, color=colours, height=0.6)
    for place, row in zip(places, rows, strict=True):
        ax.plot([row["lowest_ratio"], row["highest_ratio"]], [place, place], color="black", linewidth=1)
        ax.text(max(row["highest_ratio"], 1) * 1.05, place, f"{number(row['ratio'], 2)}×", va="center")
    ax.set_yticks(places, [f"{row['case']}\nagainst {row['peer']}".replace("`", "") for row in rows], size=8)
    ax.set(xscale="log", xlabel="times faster (median, and range over turns)", ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlim(right=1.6 * max(row["highest_ratio"] for row in rows))
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def write(results: Path, folder: Path) -> None:
    sections, headlines = [_INTRODUCTION], []
    for topic in TOPICS:
        path = results / f"{topic}.json"
        if not path.exists():
            continue
        parts = json.loads(path.read_text(encoding="utf-8")).values()
        rows = [row for part in parts for row in part["rows"]]
        headlines += [row for row in rows if row.get("headline")]
        title, _, method = (import_module(f"bench.{topic}").__doc__ or topic).partition("\n")
        machines = "; ".join(sorted({part["machine"] for part in parts}))
        versions = sorted({" ".join(pair) for part in parts for pair in part["versions"].items()})
        sections += [
            f"## {title.rstrip('.')}\n{method}",
            tables(rows),
            f"{machines}; {', '.join(versions)}.\n",
        ]
    (folder / "benchmarks.md").write_text("\n".join(sections), encoding="utf-8")
    if headlines:
        _chart(headlines, folder / "benchmarks.png")
