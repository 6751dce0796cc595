"""Faults, breaklines and level polygons: their geometry, and the fields that they add to a map."""
