"""Ids, key columns and times as codes."""
