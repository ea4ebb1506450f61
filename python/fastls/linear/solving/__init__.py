"""Calls the solvers, and returns plain solutions."""
