"""A study file: what it may say, how it is read, and the cells that it comes to."""
