"""What a storage file holds."""

import os

from fastls.tune.storage._database import Database
from fastls.tune.storage._stored_study import study_names


def studies(path: str | os.PathLike[str]) -> list[str]:
    """List the names of the studies in a storage file, oldest first. The file does not change.

    Examples
    --------
    >>> import os, tempfile
    >>> from fastls import tune
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "runs.db")
    ...     tune.Study({"x": tune.Int(0, 3)}, maximize=True, storage=path, name="churn").enqueue({"x": 2})
    ...     tune.studies(path)
    ['churn']
    """
    return study_names(Database(path, create=False))
