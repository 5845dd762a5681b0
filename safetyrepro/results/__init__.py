"""Results folders and tables on disk."""
