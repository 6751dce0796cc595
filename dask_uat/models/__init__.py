"""What both estimators share: taking samples, lazy prediction, and distance to the data."""
