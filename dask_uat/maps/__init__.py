"""A model as a map: its cells, their coordinate system, its outline, and what is shown."""
