"""Runs the harnesses' stock tasks, and the steps that lead from each to the anchor."""
