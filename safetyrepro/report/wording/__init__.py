"""Sentences and tables that the terminal and the report share."""
