"""All models together: orderings, leaderboards, and how firmly they hold."""
