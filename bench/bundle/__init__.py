"""Builds the experience that ships with fastls (`build`)."""
