"""`Experience`: the runs of earlier searches, which a study learns from."""
