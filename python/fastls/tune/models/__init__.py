"""One adapter for each library of models: its spaces, its parameter names, and its rounds of boosting."""
