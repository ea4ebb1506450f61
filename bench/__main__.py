"""Runs the benchmarks, and rewrites the benchmark page from their results."""

import argparse
import dataclasses
import importlib.metadata
import json
import os
import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from bench import page
from bench.harness import QUICK, THREADS, TOPICS

ROOT = Path(__file__).parent.parent
# Each part runs in a process of its own, so that one peer's threads and memory cannot reach another part.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")), platform.processor()
    )


def _versions(names: list[str]) -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in ["numpy", *names]}


def run_part(topic: str, part: str, quick: bool, folder: Path) -> None:
    import fastls

    module = import_module(f"bench.{topic}")
    rows = [dataclasses.asdict(row) for row in module.PARTS[part](quick)]
    print(page.tables(rows, targets=True), flush=True)
    if not rows:  # The part has no quick form, or lacks its data.
        return
    path = folder / f"{topic}.json"
    parts: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    config = fastls.config()
    machine = f"{_cpu()}, {config['isa']}, {config['threads']} threads, Python {platform.python_version()}"
    versions = {"fastls": fastls.__version__} | _versions(getattr(module, "PEERS", []))
    parts[part] = {"machine": machine, "versions": versions, "rows": rows}
    ordered = {name: parts[name] for name in module.PARTS if name in parts}
    path.write_text(json.dumps(ordered, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="TOPIC[:PART]", help=f"default: all of {', '.join(TOPICS)}"
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="smaller runs, by default of the headlines, written to build/bench",
    )
    parser.add_argument("--page", action="store_true", help="run nothing; only rewrite the page")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    results = ROOT / ("build/bench" if options.quick else "bench/results")
    results.mkdir(parents=True, exist_ok=True)

    chosen = []
    for name in [] if options.page else options.parts or (QUICK if options.quick else TOPICS):
        topic, _, part = name.partition(":")
        if topic not in TOPICS:
            parser.error(f"no topic {topic!r}: choose from {', '.join(TOPICS)}")
        parts = list(import_module(f"bench.{topic}").PARTS)
        if part and part not in parts:
            parser.error(f"{topic} has no part {part!r}: choose from {', '.join(parts)}")
        chosen += [(topic, each) for each in ([part] if part else parts)]
    if options.here:
        run_part(*chosen[0], options.quick, results)
        return

    failed = []
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(THREADS))
    for name in map(":".join, chosen):
        print(f"\n{name}", flush=True)
        command = [sys.executable, "-m", "bench", "--here", name] + ["--quick"] * options.quick
        isa = {"FASTLS_ISA": "avx2"} if name.endswith("-avx2") else {}
        if subprocess.run(command, cwd=ROOT, env=environment | isa).returncode:
            failed.append(name)
    if not options.parts:
        page.write(results, results if options.quick else ROOT / "docs")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
