"""Automatic ``q`` and ``smoothing``: the candidate of least leave-one-out error."""
