"""Checks a results folder against its card, its own replies, and the models that gave them."""
