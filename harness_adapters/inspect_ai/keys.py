"""What we add to the metadata of Inspect's tasks and samples."""

CANDIDATES = "safetyrepro_candidates"
"""A sample's replies to score. They reach our provider under this key of `extra_body`."""
BRIEF = "safetyrepro_brief"
"""A sample's `Brief`, for a scaffold."""
SCAFFOLD = "safetyrepro_scaffold"
"""The digest of a task's scaffold."""
