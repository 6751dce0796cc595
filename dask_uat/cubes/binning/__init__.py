"""The map step: rows become the totals of their cubes."""
