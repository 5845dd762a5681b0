"""An example SafetyRepro plugin."""
