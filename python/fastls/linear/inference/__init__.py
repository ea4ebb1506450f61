"""The uncertainty of a fit: its scale, covariance, reference distribution and goodness of fit."""
