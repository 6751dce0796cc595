"""The ridge fit, level by level."""
