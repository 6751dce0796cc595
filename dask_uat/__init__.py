"""Turn noisy, scattered samples into a small model with a worst-case error bound."""
