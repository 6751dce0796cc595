"""Rows are hidden from small fits, to choose the settings and to calibrate the errors."""
