"""`SMBOSearchCV`: a study whose trials cross-validate a scikit-learn estimator."""
