"""The smooth estimator: cubic B-splines at every scale, with calibrated errors."""
