"""The commands that pass or fail: `check` for a claim, and `diff` for a change."""
