"""Peers that are written in R, as calls that `race` can time.

One R process serves a whole part, and gets its data before any clock starts. It is `Rscript` on the path, or
the program that `FASTLS_RSCRIPT` names. R's peers are optional: a part without them yields no rows.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Race

# Each line of input is an expression. Its numbers go to a file, and then a line of output says so.
_SERVER = """
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  writeBin(as.double(eval(parse(text = line), globalenv())), file.path(commandArgs(TRUE), "answer"))
  cat("\\nanswered\\n")
  flush(stdout())
}
"""


class Session:
    def __init__(self, process: "subprocess.Popen[str]", folder: Path) -> None:
        self._process, self._folder = process, folder

    def __call__(self, code: str) -> Any:
        """Run R code, and return its last value as an array of floats."""
        assert self._process.stdin
        assert self._process.stdout
        print(code.replace("\n", " "), file=self._process.stdin, flush=True)
        if "answered\n" not in iter(self._process.stdout.readline, ""):
            raise RuntimeError(f"R stopped at {code!r}")
        return np.fromfile(self._folder / "answer")

    def put(self, name: str, value: Any) -> None:
        """Give R a pandas frame or series, an array, or a SciPy sparse matrix (which needs Matrix)."""
        path = (self._folder / "given").as_posix()
        if hasattr(value, "columns"):
            self(f"{name} <- list(); 0")
            for column in value.columns:
                self.put(f"{name}[['{column}']]", value[column])
            self(f"{name} <- list2DF({name}); 0")
        elif hasattr(value, "tocsc"):
            matrix = value.tocsc().sorted_indices()
            for part, array in ("i", matrix.indices), ("p", matrix.indptr), ("x", matrix.data):
                self.put(f".{part}", array)
            arguments = f".i, p = .p, x = .x, dims = c{matrix.shape}, index1 = FALSE"
            self(f"{name} <- Matrix::sparseMatrix({arguments}); 0")
        elif value.dtype.kind in "biuf":
            np.asarray(value, float).T.tofile(path)
            values = f"readBin('{path}', 'double', {value.size})"
            values = values if value.dtype.kind == "f" else f"as.integer({values})"
            self(f"{name} <- {values if value.ndim == 1 else f'matrix({values}, {len(value)})'}; 0")
        else:
            Path(path).write_text("".join(f"{each}\n" for each in value), encoding="utf-8")
            self(f"{name} <- {'factor' if value.dtype == 'category' else 'c'}(readLines('{path}')); 0")

    def labelled(self, package: str, rows: list[Race]) -> list[Race]:
        """These rows with the package's version, and without the peer's memory, which is not measured."""
        version = ".".join(f"{each:.0f}" for each in self(f"unlist(packageVersion('{package}'))"))
        for row in rows:
            row.peer, row.peer_megabytes = f"{row.peer} {version}", None
        return rows


@contextmanager
def session(*packages: str) -> Iterator[Session | None]:
    """R with these packages attached, or None if it or one of them is not installed."""
    program = shutil.which(os.environ.get("FASTLS_RSCRIPT", "Rscript"))
    if program is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as name:
        (script := Path(name, "server.R")).write_text(_SERVER)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([program, script, name], **pipes) as process:
            r = Session(process, Path(name))
            yield r if all(r(f"require({each}, quietly = TRUE)")[0] for each in packages) else None
