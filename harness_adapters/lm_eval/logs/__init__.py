"""Reads lm-eval's results and samples, of 0.3 and 0.4, without lm-eval."""

from harness_adapters.lm_eval.logs.files import LmEvalLogs

FORMATS = (LmEvalLogs(),)
