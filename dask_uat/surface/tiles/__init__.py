"""The fit of a whole table: the plan of its tiles, and their dask graph."""
