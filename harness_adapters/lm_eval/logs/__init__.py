"""Reads lm-eval's results and samples, of 0.3 and 0.4, without lm-eval."""
