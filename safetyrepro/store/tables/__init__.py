"""Tables of scores from CSV, TSV, Parquet, JSON Lines and Excel files."""

from safetyrepro.store.tables.reading import read_table

__all__ = ["read_table"]
