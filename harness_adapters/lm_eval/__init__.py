"""lm-evaluation-harness. Imported at every interpreter start, so this file stays empty of code."""
