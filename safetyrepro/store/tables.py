"""Reads a table of scores."""

from safetyrepro.tables.scores import read_table

__all__ = ["read_table"]
