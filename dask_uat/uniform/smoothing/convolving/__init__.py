"""Kernel-weighted sums over the cubes of a table, for given bandwidths."""
