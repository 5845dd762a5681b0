"""Reads HELM's run folders, without HELM."""
