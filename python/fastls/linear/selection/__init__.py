"""Held-out errors, and the alphas to try."""
