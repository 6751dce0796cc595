"""Smoothing a table. ``choosing`` calls ``convolving``, never the reverse."""
