"""Fast least squares, matrix factorization, and tuning that learns from earlier runs."""
