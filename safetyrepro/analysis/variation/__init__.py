"""What moves the scores: the model, the axes, seeds and harnesses."""
