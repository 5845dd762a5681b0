"""The Every Eval Ever export: an aggregate JSON file, and JSON Lines with a line a record."""
