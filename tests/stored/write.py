"""Writes the files of a new format, once: `PYTHONPATH=python:tests python -m stored.write`."""

import gc
import json
import pickle
import shutil
import tempfile
from pathlib import Path

from fastls._stored import FORMAT
from stored.specimens import DATABASE, SPECIMENS, of_database, plain, write_database

# In protocol 5, NumPy 2 names a module that NumPy 1.26 lacks.
_PROTOCOL = 4


def write(folder):
    folder.mkdir()
    answers = {}
    for name, (make, ask) in SPECIMENS.items():
        made = make()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(made, _PROTOCOL))
        answers[name] = plain(ask(made))
    with tempfile.TemporaryDirectory() as scratch:
        write_database(Path(scratch, DATABASE))
        shutil.copy(Path(scratch, DATABASE), folder)
        answers[DATABASE] = plain(of_database(Path(scratch, DATABASE)))
        gc.collect()  # Closes the connections.
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in answers.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(__file__).parent / f"format_{FORMAT}")
