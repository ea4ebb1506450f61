"""What a trial reports and notes, a study's settings, and the configurations that wait for their turn."""

STATEMENTS = (
    "ALTER TABLE studies ADD COLUMN settings TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE studies ADD COLUMN queue TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE trials ADD COLUMN traceback TEXT",
    "ALTER TABLE trials ADD COLUMN notes TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE trials ADD COLUMN constraints TEXT NOT NULL DEFAULT '{}'",
    # A row for each report, so that one more costs the same however many there are. NULL stands for NaN.
    """CREATE TABLE reports (
        study INTEGER NOT NULL REFERENCES studies,
        number INTEGER NOT NULL,
        step INTEGER NOT NULL,
        score REAL,
        PRIMARY KEY (study, number, step)) WITHOUT ROWID""",
)
