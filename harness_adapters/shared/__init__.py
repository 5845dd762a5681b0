"""What the three adapters must do alike for their numbers to be comparable."""
