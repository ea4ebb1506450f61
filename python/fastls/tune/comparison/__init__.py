"""Strategies side by side, on tables of known results."""
