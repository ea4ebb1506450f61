"""Generalised linear models: `glm`, and the logistic, Poisson, gamma and Tweedie estimators."""
