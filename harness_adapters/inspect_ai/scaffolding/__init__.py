"""Scaffolds: a plugin that gives the `scaffold` axis, and what runs one in Inspect."""
