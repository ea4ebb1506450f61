"""What `SMBOSearchCV` needs to resume a search, and to keep the clones of one search apart."""

STATEMENTS = (
    """CREATE TABLE searches (
        uid TEXT PRIMARY KEY,
        call TEXT NOT NULL,
        origin TEXT NOT NULL,
        seed INTEGER NOT NULL,
        worker TEXT,
        claimed REAL NOT NULL,
        finished INTEGER NOT NULL)""",
    """CREATE TABLE search_folds (
        uid TEXT NOT NULL REFERENCES searches,
        number INTEGER NOT NULL,
        folds TEXT NOT NULL,
        PRIMARY KEY (uid, number))""",
)
