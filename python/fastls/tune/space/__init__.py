"""Hyperparameters, the spaces that they span, and the forms that a configuration takes."""
