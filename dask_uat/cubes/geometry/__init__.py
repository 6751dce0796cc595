"""The grid of cubes: what a user asks for, its ids, its regions and its periodic axes."""
