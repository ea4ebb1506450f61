"""`Study`, its trials, the engine that asks and tells, and the loop that drives it."""
