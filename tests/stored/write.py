"""Writes the files of a new format, once: `PYTHONPATH=python:tests python -m stored.write format_3`."""

import gc
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

from stored import relocation, specimens
from stored.specimens import ATTACHED, ATTACHED_DATABASE, DATABASE, SPECIMENS, plain


def write(folder):
    folder.mkdir()
    answers = {}
    for name, (make, ask) in SPECIMENS.items():
        made = make()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(made, relocation.PROTOCOL))
        answers[name] = plain(ask(made))
    with tempfile.TemporaryDirectory() as scratch:
        specimens.write_database(path := Path(scratch, DATABASE))
        shutil.copy(path, folder)
        answers[DATABASE] = plain(specimens.of_database(path))

        made = specimens.attached_study(path := Path(scratch, ATTACHED_DATABASE).resolve())
        (folder / f"{ATTACHED}.pickle").write_bytes(relocation.dumps(made, path))
        shutil.copy(path, folder)
        answers[ATTACHED] = plain(specimens.of_attached_study(made, path))
        del made
        gc.collect()  # Closes the connections.
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in answers.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(__file__).parent / sys.argv[1])
