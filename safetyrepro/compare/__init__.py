"""Sets one model's results in several harnesses side by side, from what was recorded."""
