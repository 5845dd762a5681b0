"""From a benchmark and a configuration to each item's prompt, and from a response to its score."""
