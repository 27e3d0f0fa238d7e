"""`find_levels`: a partition from rows with no labels."""
