"""The GRID card: how a set of results was made, and what it leaves out."""
