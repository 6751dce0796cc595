"""What a surveyor knows besides the samples: taken out before the fit, and put back after it."""
