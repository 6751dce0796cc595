"""Cubic B-splines alone: lattices, weights, values and refinement. They know nothing of data."""
