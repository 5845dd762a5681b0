"""The `safetyrepro` command."""
