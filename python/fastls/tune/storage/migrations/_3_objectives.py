"""Studies of several objectives, and the hyperparameters that a trial determines by itself."""

STATEMENTS = (
    # JSON lists, or NULL with one objective. `maximize` and `score` hold their first entries.
    "ALTER TABLE studies ADD COLUMN directions TEXT",
    "ALTER TABLE trials ADD COLUMN scores TEXT",
    "ALTER TABLE trials ADD COLUMN found TEXT NOT NULL DEFAULT '{}'",
)
