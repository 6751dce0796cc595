"""What a fit keeps, and what can be asked of it."""
