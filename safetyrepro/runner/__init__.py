"""Takes a study to stored cells: plan, check, then one process for each model and harness."""
