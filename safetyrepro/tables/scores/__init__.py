"""From a table as it is given to checked rows."""
