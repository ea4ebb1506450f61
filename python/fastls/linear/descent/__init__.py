"""Linear models that learn by gradient descent."""
