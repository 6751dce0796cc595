"""``NetworkRegressor``: a small learnt embedding, under wide layers of random features."""
