"""Layers of experts: keys, attention, random features and their readouts."""
