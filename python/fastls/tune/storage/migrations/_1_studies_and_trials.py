"""The schema of release 0.1."""

STATEMENTS = (
    """CREATE TABLE studies (
        id INTEGER PRIMARY KEY,
        uid TEXT NOT NULL,
        name TEXT NOT NULL UNIQUE,
        model TEXT,
        maximize INTEGER NOT NULL,
        space TEXT NOT NULL,
        meta_features TEXT NOT NULL)""",
    """CREATE TABLE trials (
        study INTEGER NOT NULL REFERENCES studies,
        number INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        params TEXT NOT NULL,
        state TEXT NOT NULL,
        score REAL,
        error TEXT,
        started REAL NOT NULL,
        duration REAL,
        worker TEXT,
        PRIMARY KEY (study, number)) WITHOUT ROWID""",
    "CREATE INDEX trials_by_revision ON trials (study, revision)",
)
