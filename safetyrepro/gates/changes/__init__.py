"""What changed between sets of results: a diff of two, or the trend of several."""
