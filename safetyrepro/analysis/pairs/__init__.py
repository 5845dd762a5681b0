"""Two models against each other: flips, the verdict, and their causes."""
