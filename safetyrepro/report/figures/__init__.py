"""The report's figures, drawn with Matplotlib. Each is one column of a paper wide."""
