"""The longer work of `run`, `compare` and `report`, which is slow to import."""
