"""Where it runs. Imported at every interpreter start, so this file stays empty of code."""
