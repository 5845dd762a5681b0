"""A user's own benchmark, read from a CSV, JSON Lines or Excel file."""
