"""Results for a reader: on a terminal, or as a report."""
