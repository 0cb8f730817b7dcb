"""A fitted table from code to value, served in memory, on an engine or as SQL."""
