"""Linear models. The estimators load scikit-learn; the functions do not."""
