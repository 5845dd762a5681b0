"""The Every Eval Ever format: an aggregate JSON file, and JSON Lines with a line a record."""
