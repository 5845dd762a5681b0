"""Reads Inspect's `.eval` and `.json` logs, through Inspect's own reader."""

from harness_adapters.inspect_ai.logs.files import InspectLogs

FORMATS = (InspectLogs(),)
