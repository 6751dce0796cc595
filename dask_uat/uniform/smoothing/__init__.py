"""Smoothing a cube table, and choosing the grid and the bandwidth by leave-one-out error."""
