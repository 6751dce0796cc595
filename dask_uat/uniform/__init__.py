"""The paper's estimator: constant on each cube, with a worst-case error bound."""
