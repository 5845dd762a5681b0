"""Turns the logs of harnesses into the files of a results folder."""
