"""Reads Inspect's `.eval` and `.json` logs, through Inspect's own reader."""
