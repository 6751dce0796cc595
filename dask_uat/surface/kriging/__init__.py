"""Kriging with no settings: a fitted variogram, neighbours at every scale, and patches.

It works on plain points and values, and knows nothing of splines.
"""
