"""How far the scores could move with another sample of items."""
