"""Robust and clustered errors, and absorbed effects."""
