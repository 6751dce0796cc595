"""Delimited text: its layout, its values, and its rows by ranges of bytes."""
