"""The machinery of a study: its trials, the engine that asks and tells, and the loop that drives it."""
