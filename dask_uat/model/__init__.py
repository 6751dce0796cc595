"""The fitted model: its stages put together, and what can be asked of it."""
